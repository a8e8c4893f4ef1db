/* A source of files beside the disk: the copies that a recording has kept. All zeros is none. */
#ifndef BACKTRAIL_IMAGE_ELF_FILE_KEEPER_H
#define BACKTRAIL_IMAGE_ELF_FILE_KEEPER_H

#include "replay/base/error.h"
#include "replay/image/common/module_header.h"

struct file_keeper {
	/*
	 * The next copy that may have BUILD_ID or, if that is empty, that is known to be of PATH.
	 * *CURSOR starts at 0. *RET is a path that other processes can open too, or NULL at the
	 * end.
	 */
	struct bkt_error *(*next)(void *context, const char *path, const struct build_id *build_id,
				  size_t *cursor, const char **ret);
	void *context;
};

#endif
