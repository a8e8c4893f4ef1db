/* Directories under $XDG_CACHE_HOME/backtrail, by default in ~/.cache, that only the user can use.
 */
#ifndef BACKTRAIL_BASE_CACHE_DIRECTORY_H
#define BACKTRAIL_BASE_CACHE_DIRECTORY_H

#include <stdbool.h>

/* Opens NAME or, unless that is NULL, its SUBDIRECTORY. -1 if it is missing or not private. */
int cache_directory_open(const char *name, const char *subdirectory, bool creates);

#endif
