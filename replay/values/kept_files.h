/*
 * Gives the files that a recording has kept whole to whoever needs a path, as GDB does. A copy has
 * no name on disk, so that it cannot outlive us. A private directory has a link to it, under its
 * old base name: GDB knows some libraries by that, and looks beside a file for its debug file.
 */
#ifndef BACKTRAIL_VALUES_KEPT_FILES_H
#define BACKTRAIL_VALUES_KEPT_FILES_H

#include "replay/image/elf/file_keeper.h"
#include "replay/values/values.h"

/* For image_set_file_keeper(). It and its paths last as long as VALUES. */
struct file_keeper values_file_keeper(struct values *values);

#endif
