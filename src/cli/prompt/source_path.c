#include "src/cli/prompt/source_path.h"

#include "replay/base/text.h"

void source_path_deinit(struct source_path *search)
{
	string_vector_deinit(&search->directories);
	source_path_remove_rules(search, NULL);
	vector_deinit(&search->rules);
}

struct bkt_error *source_path_insert(struct source_path *search, size_t index,
				     const char *directory)
{
	string_vector *list = &search->directories;
	size_t found = 0;

	while (found < list->count && strcmp(list->items[found], directory) != 0)
		found++;
	if (found == list->count)
		TRY(string_vector_take(list, strdup(directory)));

	char *moved = list->items[found];
	for (; found > index; found--)
		list->items[found] = list->items[found - 1];
	list->items[found] = moved;
	return NULL;
}

struct bkt_error *source_path_add_rule(struct source_path *search, const char *from, const char *to)
{
	AUTO_FREE char *own_from = strdup(from);
	AUTO_FREE char *own_to = strdup(to);

	if (!own_from || !own_to)
		return error_no_memory();
	TRY(vector_reserve(&search->rules, search->rules.count + 1));
	source_path_remove_rules(search, from);
	search->rules.items[search->rules.count++] =
		(struct substitution){ TAKE(own_from), TAKE(own_to) };
	return NULL;
}

bool source_path_remove_rules(struct source_path *search, const char *from)
{
	size_t count = search->rules.count;

	for (size_t i = count; i-- > 0;) {
		struct substitution *rule = &search->rules.items[i];

		if (from && strcmp(rule->from, from) != 0)
			continue;
		free(rule->from);
		free(rule->to);
		vector_remove(&search->rules, i, 1);
	}
	return search->rules.count < count;
}

const char *path_after(const char *path, const char *from)
{
	if (!text_starts_with(path, from))
		return NULL;

	const char *rest = path + strlen(from);
	return !*rest || *rest == '/' ? rest : NULL;
}

/* The caller frees it. */
static char *substitute(const struct source_path *search, const char *path)
{
	vector_for_each(rule, &search->rules) {
		const char *rest = path_after(path, rule->from);

		if (rest)
			return text_format("%s%s", rule->to, rest);
	}
	return strdup(path);
}

static struct bkt_error *add_in_directories(const struct source_path *search, const char *name,
					    string_vector *places)
{
	vector_for_each(directory, &search->directories)
		TRY(string_vector_take(places, text_format("%s/%s", *directory, name)));
	return NULL;
}

struct bkt_error *source_path_candidates(const struct source_path *search, const char *file,
					 const char *path, string_vector *places)
{
	AUTO_FREE char *name = substitute(search, file);
	AUTO_FREE char *whole = substitute(search, path);

	if (!name || !whole)
		return error_no_memory();
	if (*name == '/')
		TRY(string_vector_take(places, strdup(name)));
	TRY(add_in_directories(search, name, places));
	TRY(string_vector_take(places, strdup(whole)));
	TRY(string_vector_take(places, strdup(name)));
	TRY(add_in_directories(search, whole, places));
	TRY(add_in_directories(search, text_base_name(file), places));
	return NULL;
}
