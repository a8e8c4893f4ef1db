/* Finds the files that a recording mapped, and makes sure that they are the same builds. */
#include "replay/format/perf/perf_index.h"

#include <dirent.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "replay/base/file.h"
#include "replay/base/text.h"
#include "replay/format/code_files.h"
#include "replay/image/elf/debug_file.h"

enum {
	MAX_LISTED_FILES = 1000,
	MAX_VDSO_SIZE = 1 << 20,
};

/* perf cuts an ID to 20 bytes, and older versions pad a shorter one with zeros. */
static bool is_same_build(const struct build_id *a, const struct build_id *b)
{
	for (size_t i = 0; i < PERF_BUILD_ID_SIZE; i++) {
		if ((i < a->size ? a->bytes[i] : 0) != (i < b->size ? b->bytes[i] : 0))
			return false;
	}
	return true;
}

static bool is_known(const struct build_id *id)
{
	return !is_same_build(id, &(struct build_id){ 0 });
}

struct bkt_error *perf_add_file(struct perf_data *data, const char *path,
				const struct build_id *build_id, uint32_t *ret)
{
	struct perf_sideband *sideband = data->sideband;
	size_t id_size = is_known(build_id) ? build_id->size : 0;
	uint64_t key = hash_bytes(path, strlen(path), hash_bytes(build_id->bytes, id_size, 0));
	uint64_t number;

	while ((number = hash_map_get(&sideband->file_index, key)) &&
	       strcmp(sideband->files.items[number - 1].path, path) != 0)
		key++;
	if (!number) {
		AUTO_FREE char *copy = strdup(path);

		if (!copy)
			return error_no_memory();
		TRY(vector_push(&sideband->files, (struct perf_file){ TAKE(copy), *build_id }));
		number = sideband->files.count;
		TRY(hash_map_put(&sideband->file_index, key, number));
	}
	*ret = (uint32_t)(number - 1);
	return NULL;
}

struct bkt_error *perf_set_build_id(struct perf_data *data, const char *path,
				    const struct build_id *build_id)
{
	uint32_t index = 0;

	TRY(perf_add_file(data, path, &(struct build_id){ 0 }, &index));
	data->sideband->files.items[index].build_id = *build_id;
	return NULL;
}

bool perf_file_is_anonymous(const struct perf_file *file)
{
	return strcmp(file->path, PERF_ANONYMOUS_NAME) == 0;
}

static bool differ(uint64_t a, uint64_t b)
{
	return a && b && a != b;
}

void perf_file_note_inode(struct perf_file *file, struct perf_inode inode)
{
	struct perf_inode *known = &file->inode;

	file->is_ambiguous |=
		differ(known->number, inode.number) || differ(known->generation, inode.generation);
	known->number = known->number ?: inode.number;
	known->generation = known->generation ?: inode.generation;
}

static bool is_64_bit(struct module_header header)
{
	return header.has_isa && (header.isa == ISA_X86_64 || header.isa == ISA_A64);
}

static bool is_right_machine(const struct perf_data *data, const struct perf_file *file,
			     const struct module *module)
{
	struct module_header header = module_header(module);

	if (strcmp(file->path, PERF_VDSO_32_NAME) == 0 && is_64_bit(header))
		return false;
	return !header.is_elf ||
	       (header.has_isa && isa_is_x86(header.isa) == isa_is_x86(data->trace->isa));
}

/* Takes MODULE, which was found at PLACE, if it is FILE. */
static void consider(struct perf_data *data, struct perf_file *file, struct module *module,
		     const char *place)
{
	struct build_id id = module_build_id(module);

	if (is_known(&file->build_id) && !is_same_build(&file->build_id, &id))
		observer_notice(data->observer,
				"%s is not used: its build ID is %s, but %s was recorded", place,
				id.size ? build_id_text(&id).digits : "missing",
				build_id_text(&file->build_id).digits);
	else if (!is_right_machine(data, file, module))
		observer_notice(data->observer, "%s is not used: it is for another processor",
				place);
	else
		file->module = module;
}

struct bkt_error *perf_look_at(struct perf_data *data, struct perf_file *file, char *place)
{
	AUTO_FREE char *owned = place;
	struct module *module = NULL;
	struct stat status;

	if (!place)
		return error_no_memory();
	if (file->module || stat(place, &status) < 0 || !S_ISREG(status.st_mode))
		return NULL;

	struct bkt_error *error = image_add_file(data->trace->image, file->path, place, &module);
	if (error && error->code == BKT_ERROR_NO_MEMORY)
		return error;
	if (error)
		observer_notice(data->observer, "%s", error->message);
	else
		consider(data, file, module, place);
	error_free(error);
	return NULL;
}

static bool is_vdso(const struct perf_file *file)
{
	return strcmp(file->path, PERF_VDSO_NAME) == 0 ||
	       strcmp(file->path, PERF_VDSO_32_NAME) == 0;
}

/* A vDSO has a note with its kernel's build salt, which some distributions set to the release. */
static bool is_vdso_of_release(const char *path, const char *release)
{
	static const char note[] = "\0\1\0\0Linux\0\0"; /* The type, and the padded name. */
	AUTO_FREE char *bytes = NULL;
	size_t size = 0;

	error_free(file_read_all(path, MAX_VDSO_SIZE, &size, &bytes));

	const char *found = bytes ? memmem(bytes, size, note, sizeof(note)) : NULL;
	return found && strcmp(found + sizeof(note), release) == 0;
}

/*
 * The kernel gives the vDSO no build ID in its MMAP2 record, and perf then may write no list of
 * IDs. A cached vDSO will do if it is the only one of the recorded release.
 */
static struct bkt_error *look_for_release(struct perf_data *data, struct perf_file *file,
					  const char *root, const char *directory)
{
	const char *release = data->sideband->os_release;
	AUTO_FREE char *parent = text_format("%s%s/%s", root, directory, PERF_VDSO_NAME);
	AUTO_FREE char *place = NULL;
	size_t count = 0;

	if (!parent)
		return error_no_memory();

	DIR *entries = release && *release ? opendir(parent) : NULL;
	if (!entries)
		return NULL;
	for (const struct dirent *entry; (entry = readdir(entries));) {
		AUTO_FREE char *path = text_format("%s/%s/vdso", parent, entry->d_name);

		if (path && is_vdso_of_release(path, release) && !count++)
			place = TAKE(path);
	}
	closedir(entries);
	return count == 1 ? perf_look_at(data, file, TAKE(place)) : NULL;
}

/* In old caches, an entry is itself the file. A 32-bit process has a vDSO of its own kind. */
static struct bkt_error *look_in_cache(struct perf_data *data, struct perf_file *file,
				       uint64_t address, const char *root, const char *directory)
{
	static const char *const leaves[] = { "/elf", "/vdso", "" };
	struct build_id_text id = build_id_text(&file->build_id);

	if (!root)
		return NULL;
	if (!is_known(&file->build_id))
		return is_vdso(file) && address > UINT32_MAX
			       ? look_for_release(data, file, root, directory)
			       : NULL;
	for (size_t i = 0; i < ARRAY_SIZE(leaves); i++)
		TRY(perf_look_at(data, file,
				 text_format("%s%s/.build-id/%.2s/%s%s", root, directory, id.digits,
					     id.digits + 2, leaves[i])));
	return NULL;
}

static bool is_this_kernel(const struct perf_data *data)
{
	const char *release = data->sideband->os_release;
	struct utsname host;

	return release && data->arch && uname(&host) == 0 && strcmp(release, host.release) == 0 &&
	       strcmp(data->arch, host.machine) == 0;
}

/* Our own vDSO will do if it is the same build, or failing that, the same kernel's. */
static struct bkt_error *look_in_memory(struct perf_data *data, struct perf_file *file,
					uint64_t address)
{
	struct module *module = NULL;

	TRY(code_file_own_vdso(data->trace->image, &module));
	if (!module)
		return NULL;

	/* A 32-bit process has a vDSO of its own kind. */
	struct build_id id = module_build_id(module);
	if (is_known(&file->build_id) ? is_same_build(&file->build_id, &id)
				      : is_this_kernel(data) && address > UINT32_MAX)
		file->module = module;
	return NULL;
}

static struct bkt_error *look_on_servers(struct perf_data *data, struct perf_file *file)
{
	struct fetch_request request = { FETCH_EXECUTABLE, &file->build_id, file->path };
	struct fetcher fetcher = { 0 };

	fetcher_enable(&fetcher, data->observer);

	char *path = is_known(&file->build_id) ? fetcher_get(&fetcher, request) : NULL;
	fetcher_deinit(&fetcher);
	return path ? perf_look_at(data, file, path) : NULL;
}

bool perf_file_is_named_by(const struct perf_file *file, const struct code_file *given)
{
	const char *name = text_base_name(given->path);

	if (!given->is_elf || given->has_address || file->is_kernel_code)
		return false;
	return strcmp(name, text_base_name(file->path)) == 0 ||
	       (is_vdso(file) && strcmp(name, "vdso") == 0);
}

static struct bkt_error *look_everywhere(struct perf_data *data, struct perf_file *file,
					 uint64_t address)
{
	const struct input_options *options = data->sideband->input->options;
	bool is_path = file->path[0] == '/' && file->path[1] != '/';

	vector_for_each(given, &options->code_files) {
		if (perf_file_is_named_by(file, given))
			TRY(perf_look_at(data, file, strdup(given->path)));
	}
	TRY(look_in_cache(data, file, address, secure_getenv("PERF_BUILDID_DIR"), ""));
	TRY(look_in_cache(data, file, address, secure_getenv("HOME"), "/.debug"));
	TRY(look_in_cache(data, file, address, options->symfs, "/.debug"));
	if (options->symfs)
		TRY(perf_look_at(data, file,
				 text_format("%s/%s", options->symfs, file->path + is_path)));
	if (!file->module && is_path) {
		TRY(perf_look_at(data, file, strdup(file->path)));
		if (file->module && options->symfs && !is_known(&file->build_id))
			observer_notice(data->observer,
					"%s is not under %s; this machine's is used, unchecked",
					file->path, options->symfs);
	}
	if (!file->module && is_vdso(file))
		TRY(look_in_memory(data, file, address));
	if (!file->module && is_path)
		TRY(look_on_servers(data, file));
	return NULL;
}

/* A 32-bit kernel's vDSO has the usual name, and newer perf does not say that it is one. */
static struct bkt_error *look_at_usual_vdso(struct perf_data *data, struct perf_file *file,
					    uint64_t address)
{
	if (strcmp(file->path, PERF_VDSO_32_NAME) != 0 || is_known(&file->build_id))
		return NULL;
	vector_for_each(usual, &data->sideband->files) {
		if (strcmp(usual->path, PERF_VDSO_NAME) != 0 || !is_known(&usual->build_id))
			continue;
		TRY(look_everywhere(data, usual, address));
		if (usual->module && module_header(usual->module).has_isa &&
		    !is_64_bit(module_header(usual->module)))
			file->module = usual->module;
		break;
	}
	return NULL;
}

struct bkt_error *perf_find_code(struct perf_data *data, struct perf_file *file, uint64_t address)
{
	if (file->module)
		return NULL;
	if (++data->sideband->sought_files > MAX_PERF_FILES)
		return error_new(BKT_ERROR_BAD_DATA, "%s: its trace is of more than %d files",
				 data->name, MAX_PERF_FILES);
	if (file->is_kernel_code)
		return image_add_missing(data->trace->image, file->path, &file->module);
	TRY(look_everywhere(data, file, address));
	if (!file->module)
		TRY(look_at_usual_vdso(data, file, address));
	if (file->module)
		return NULL;
	return image_add_missing(data->trace->image, file->path, &file->module);
}

static struct bkt_error *list_file(struct perf_data *data, const char *label, size_t number,
				   const struct perf_file *file)
{
	AUTO_FREE char *name = text_format("%s %zu", label, number);

	if (!name)
		return error_no_memory();
	if (number > MAX_LISTED_FILES)
		return NULL;
	if (!is_known(&file->build_id))
		return trace_set_fact(data->trace, name, "%s, no build ID recorded", file->path);
	return trace_set_fact(data->trace, name, "%s, build ID %s", file->path,
			      build_id_text(&file->build_id).digits);
}

/* perf's list of build IDs does not say which is that of which inode. */
static struct bkt_error *warn_of_ambiguous_files(struct perf_data *data)
{
	vector_for_each(file, &data->sideband->files) {
		if (file->is_ambiguous && file->is_user_code &&
		    module_kind(file->module) != MODULE_MISSING)
			return perf_warn(
				data, "warning on files",
				"%s named more than one file during the recording, so some "
				"processes "
				"may be listed with the wrong code; record with --buildid-mmap",
				file->path);
	}
	return NULL;
}

/* Calls from a missing file cannot be seen, so the other missing files may be needed too. */
struct bkt_error *perf_list_needed_files(struct perf_data *data)
{
	struct perf_sideband *sideband = data->sideband;
	size_t needed = 0;
	size_t others = 0;
	size_t of_kernel = 0;

	vector_for_each(file, &sideband->files) {
		if (!file->module || !track_set_needs(sideband->tracks, file->module))
			continue;
		if (perf_file_is_anonymous(file)) {
			observer_notice(data->observer,
					"the trace has gaps in code that was generated at run "
					"time; name a dump of it with --raw");
			continue;
		}
		of_kernel += file->is_kernel_code;
		TRY(list_file(data, "needed file", ++needed, file));
		if (is_vdso(file) && !is_known(&file->build_id))
			observer_notice(data->observer,
					"%s does not say which vDSO ran; name the recording "
					"machine's with `--elf ~/.debug/[vdso]/ID/vdso`, or record "
					"with `perf record --no-buildid-mmap`",
					data->name);
	}
	vector_for_each(file, &sideband->files) {
		if (file->is_user_code && module_kind(file->module) == MODULE_MISSING &&
		    !track_set_needs(sideband->tracks, file->module))
			TRY(list_file(data, "other missing file", ++others, file));
	}
	if (of_kernel)
		observer_notice(
			data->observer,
			"the kernel's code is not read from its files, as it changes when it "
			"is loaded; record with `perf record --kcore`, and open the directory "
			"that it writes");
	if (needed > of_kernel)
		observer_notice(data->observer,
				"the trace has gaps for lack of %zu file%s; `backtrail info` lists "
				"what to put under --symfs",
				needed - of_kernel, needed - of_kernel == 1 ? "" : "s");
	return warn_of_ambiguous_files(data);
}
