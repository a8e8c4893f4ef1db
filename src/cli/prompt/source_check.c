#include "src/cli/prompt/source_check.h"

#include <sys/stat.h>

#include "replay/base/clock.h"

void binary_init(struct binary *binary, const struct trace *trace, mapping_id mapping)
{
	struct module *module = image_mapping(trace->image, mapping).module;

	binary->path[0] = '\0';
	if (!module)
		return;

	const char *path = module_elf_path(module);
	if (!path || module_uses_kept_copy(module) || access(path, F_OK) != 0)
		path = module_path(module);
	snprintf(binary->path, sizeof(binary->path), "%s", path);
	binary->build_id = module_build_id(module);
}

/* The file is opened in an image of its own, so that the trace's gains no module. */
static bool was_rebuilt(const struct binary *binary)
{
	struct image *image = NULL;
	struct module *module = NULL;
	struct build_id now = binary->build_id;
	struct bkt_error *error = image_create(NULL, &image);

	if (!error)
		error = image_add_file(image, binary->path, binary->path, &module);
	if (!error)
		now = module_build_id(module);
	error_free(error);
	image_destroy(image);
	return now.size != binary->build_id.size ||
	       memcmp(now.bytes, binary->build_id.bytes, now.size) != 0;
}

void source_warn_if_changed(struct source_text *source, const struct binary *binary,
			    const struct trace *trace, struct output *output)
{
	const char *path = source->is_packed ? source->path : source->found_path;
	struct stat status;

	if (source->is_checked)
		return;
	source->is_checked = true;

	/* The program that is on this machine says nothing about a packed source. */
	bool has_binary = !source->is_packed && stat(binary->path, &status) == 0;
	struct timespec recorded = trace_recording_time(trace);
	if (recorded.tv_sec && time_is_later(source->modified, recorded))
		output_notice(output, "warning: Source file %s is more recent than the recording.",
			      path);
	else if (has_binary && time_is_later(source->modified, status.st_mtim))
		output_notice(output, "warning: Source file %s is more recent than executable.",
			      path);
	else if (has_binary && binary->build_id.size && was_rebuilt(binary))
		output_notice(output,
			      "warning: Source file %s may have changed: %s has been rebuilt.",
			      path, binary->path);
}
