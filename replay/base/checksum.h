#ifndef BACKTRAIL_BASE_CHECKSUM_H
#define BACKTRAIL_BASE_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* The CRC-32 that zlib gives, ten times faster where the processor has carry-less products. */
uint32_t checksum_of(const void *bytes, size_t size);

#endif
