/* One header is all that we need, and libarchive would bring a dozen libraries to every start. */
#include "src/target/doctor/tar.h"

#include <assert.h>
#include <stdio.h>
#include <tar.h>
#include <zlib.h>

#include "replay/base/file.h"
#include "replay/base/util.h"

enum {
	TAR_BLOCK_SIZE = 512,
	NAME_SIZE = 100,
	NUMBER_SIZE = 8,
	LONG_NUMBER_SIZE = 12,
	GZIP_WRAPPER = 16,
};

struct tar_header {
	char name[NAME_SIZE];
	char mode[NUMBER_SIZE];
	char uid[NUMBER_SIZE];
	char gid[NUMBER_SIZE];
	char size[LONG_NUMBER_SIZE];
	char mtime[LONG_NUMBER_SIZE];
	char checksum[NUMBER_SIZE];
	char type;
	char link[NAME_SIZE];
	char magic[TMAGLEN];
	char version[TVERSLEN];
};

static void set_octal(char *field, size_t size, size_t value)
{
	snprintf(field, size, "%0*zo", (int)size - 1, value);
}

static void pad(struct writer *tar)
{
	writer_zeros(tar, -tar->bytes.count % TAR_BLOCK_SIZE);
}

void tar_add(struct writer *tar, const char *name, const void *bytes, size_t size)
{
	struct tar_header header = { .type = REGTYPE, .magic = TMAGIC };
	size_t sum = 0;

	assert(strlen(name) < sizeof(header.name));
	memcpy(header.name, name, strlen(name));
	memcpy(header.version, TVERSION, TVERSLEN);
	set_octal(header.mode, sizeof(header.mode), TUREAD | TUWRITE | TGREAD | TOREAD);
	set_octal(header.uid, sizeof(header.uid), 0);
	set_octal(header.gid, sizeof(header.gid), 0);
	set_octal(header.size, sizeof(header.size), size);
	set_octal(header.mtime, sizeof(header.mtime), 0);
	memset(header.checksum, ' ', sizeof(header.checksum));
	for (size_t i = 0; i < sizeof(header); i++)
		sum += ((const uint8_t *)&header)[i];
	set_octal(header.checksum, sizeof(header.checksum) - 1, sum);

	writer_bytes(tar, &header, sizeof(header));
	pad(tar);
	writer_bytes(tar, bytes, size);
	pad(tar);
}

struct bkt_error *tar_write(struct writer *tar, int fd, const char *path)
{
	writer_zeros(tar, 2 * (size_t)TAR_BLOCK_SIZE);
	TRY(writer_check(tar));

	z_stream stream = { .next_in = tar->bytes.items, .avail_in = tar->bytes.count };
	if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER,
			 MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		return error_no_memory();

	stream.avail_out = deflateBound(&stream, stream.avail_in);
	AUTO_FREE uint8_t *compressed = malloc(stream.avail_out);
	stream.next_out = compressed;
	bool is_whole = compressed && deflate(&stream, Z_FINISH) == Z_STREAM_END;
	deflateEnd(&stream);
	return is_whole ? file_write(fd, path, compressed, stream.total_out) : error_no_memory();
}
