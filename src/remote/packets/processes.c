/* Starting, attaching to, killing and leaving processes. */
#include "src/remote/server_private.h"

#include <elf.h>
#include <sys/stat.h>

#include "replay/base/text.h"
#include "src/remote/protocol/signal_number.h"

static void text_vector_deinit(text_vector *texts)
{
	vector_for_each(text, texts)
		free(*text);
	vector_deinit(texts);
}

/* Takes TEXT over, which is NULL if memory ran out. A NULL always follows the last item. */
static struct bkt_error *text_vector_take(text_vector *texts, char *text)
{
	AUTO_FREE char *owned = text;

	if (!owned)
		return error_no_memory();
	TRY(vector_reserve(texts, texts->count + 2));
	texts->items[texts->count++] = TAKE(owned);
	texts->items[texts->count] = NULL;
	return NULL;
}

void run_settings_deinit(struct run_settings *settings)
{
	free(settings->program);
	free(settings->directory);
	text_vector_deinit(&settings->environment);
}

static void apply_signal_settings(struct server *server)
{
	for (int signal = 1; signal < NSIG; signal++) {
		/* The terminal sends these to GDB too, so we must see who sent them. */
		bool must_see =
			server->options.shares_terminal && (signal == SIGINT || signal == SIGTSTP);

		vector_for_each(inferior, &server->inferiors) {
			struct target *target = &(*inferior)->target;

			target_pass_signal(target, signal,
					   server->client.passed_signals.has[signal] && !must_see);
			target->signals[signal].pass = server->program_signals.has[signal];
		}
	}
}

static struct bkt_error *request_signals(struct request *request, struct signal_set *ret)
{
	struct signal_set signals = { 0 };

	while (!request_is_empty(request)) {
		int signal = signal_from_protocol(request_number(request));

		signals.has[signal] = signal && signal != SIGTRAP;
		request_accept(request, ";");
	}
	TRY(request_end(request));
	*ret = signals;
	return NULL;
}

struct bkt_error *handle_pass_signals(struct server *server, struct request *request)
{
	TRY(request_signals(request, &server->client.passed_signals));
	apply_signal_settings(server);
	return reply_ok(server);
}

struct bkt_error *handle_program_signals(struct server *server, struct request *request)
{
	TRY(request_signals(request, &server->program_signals));
	apply_signal_settings(server);
	return reply_ok(server);
}

/* A history outlives its process, for `monitor`, until there is a new one. */
static void drop_ended(struct server *server)
{
	for (size_t i = server->inferiors.count; i-- > 0;) {
		if (server->inferiors.items[i]->has_ended) {
			inferior_destroy(server->inferiors.items[i]);
			vector_remove(&server->inferiors, i, 1);
		}
	}
}

static struct bkt_error *describe_registers(struct inferior *inferior)
{
	struct target *target = &inferior->target;
	uint8_t xstate[MAX_SET_SIZE];
	size_t size = sizeof(xstate);

	if (!target->is_saved)
		return layout_init(&inferior->layout, target->trace->isa, true);
	if (!target_has_values(target)) {
		TRY(layout_init(&inferior->layout, target->trace->isa, false));
		return target_use_final_memory(target);
	}

	struct bkt_error *error = state_get_regset(remote_thread_state(inferior->threads.items[0]),
						   NT_X86_XSTATE, xstate, &size);
	size = error ? 0 : size;
	error_free(error);
	return layout_init_recorded(&inferior->layout, xstate, size);
}

static struct bkt_error *set_up(struct server *server, struct inferior *inferior)
{
	struct target *target = &inferior->target;

	TRY(inferior_sync_threads(inferior));
	if (!inferior->threads.count)
		return error_new(BKT_ERROR_INVALID, "the trace holds no instruction to show");

	TRY(describe_registers(inferior));
	if (target_has_values(target))
		TRY(state_libraries(remote_thread_state(inferior->threads.items[0]),
				    &inferior->final_libraries));
	if (server->options.records_values && !target->is_saved)
		TRY(inferior_start_recording(server, inferior, true));

	drop_ended(server);
	TRY(vector_push(&server->inferiors, inferior));
	server->last_stopped = pattern_of(inferior_find_thread(inferior, target->thread)
						  ?: inferior->threads.items[0]);
	server->client.general = server->last_stopped;
	server_choose_fork_events(server);
	apply_signal_settings(server);
	return NULL;
}

/* Takes INFERIOR over, unless ERROR says that its target could not be made. */
static struct bkt_error *adopt(struct server *server, struct inferior *inferior,
			       struct bkt_error *error, struct target **ret)
{
	error = error ?: set_up(server, inferior);
	if (error)
		inferior_destroy(inferior);
	else
		*ret = &inferior->target;
	return error;
}

static struct bkt_error *create_live(struct server *server, struct inferior **ret)
{
	if (server->shows_trace)
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "This server shows a saved trace, and runs no program.");
	TRY(inferior_create(&server->observer, ret));
	(*ret)->target.settings = server->settings;
	return NULL;
}

/* As in GDB, a program in our directory comes first, even if it is to run in another. */
static struct bkt_error *find_program(const struct run_settings *run, const char *name, char **ret)
{
	AUTO_FREE char *path = NULL;
	AUTO_FREE char *here = text_format("./%s", name);
	struct stat status;

	bool is_here = here && !strchr(name, '/') && stat(here, &status) == 0 &&
		       S_ISREG(status.st_mode) && access(here, X_OK) == 0;
	TRY(launch_find_program(is_here ? here : name, &path));
	*ret = run->directory ? realpath(path, NULL) : TAKE(path);
	return *ret ? NULL : error_no_memory();
}

struct bkt_error *server_launch(struct server *server, char *const *argv, struct target **ret)
{
	static char *const no_variables[] = { NULL };
	struct run_settings *run = &server->run;
	AUTO_FREE char *path = NULL;
	struct inferior *inferior;

	TRY(create_live(server, &inferior));

	struct bkt_error *error = find_program(run, argv[0], &path);
	const struct launch_options options = {
		.argv = argv,
		.envp = run->has_environment ? run->environment.items ?: no_variables : NULL,
		.program = path,
		.directory = run->directory,
		.fixed_addresses = !run->randomizes,
		.prepare = server->options.prepare_program,
		.context = server->options.context,
	};
	TRY(adopt(server, inferior, error ?: target_launch(&inferior->target, &options), ret));
	free(run->program);
	run->program = TAKE(path);
	return NULL;
}

struct bkt_error *server_attach(struct server *server, pid_t pid, struct target **ret)
{
	struct inferior *inferior;

	TRY(create_live(server, &inferior));
	return adopt(server, inferior, target_attach(&inferior->target, pid), ret);
}

struct bkt_error *server_show_trace(struct server *server, struct trace *trace, struct target **ret)
{
	struct inferior *inferior;
	struct bkt_error *error = inferior_create(&server->observer, &inferior);

	if (error) {
		trace_destroy(trace);
		return error;
	}
	server->shows_trace = true;
	if (trace->values)
		trace->observer = &server->observer;
	target_show_trace(&inferior->target, trace);
	return adopt(server, inferior, NULL, ret);
}

static struct bkt_error *read_arguments(struct server *server, struct request *request,
					text_vector *arguments)
{
	do {
		char *argument;

		TRY(request_string(request, &argument));
		if (!*argument && !arguments->count && server->run.program) {
			free(argument);
			argument = strdup(server->run.program);
		}
		TRY(text_vector_take(arguments, argument));
	} while (request_accept(request, ";"));

	TRY(request_end(request));
	if (!*arguments->items[0])
		return error_new(BKT_ERROR_INVALID,
				 "No program to run.  Use \"set remote exec-file\".");
	return NULL;
}

struct bkt_error *handle_run(struct server *server, struct request *request)
{
	CLEANUP(text_vector_deinit) text_vector arguments = { 0 };
	struct remote_thread *thread;
	struct target *target;

	TRY(read_arguments(server, request, &arguments));
	TRY(server_launch(server, arguments.items, &target));
	TRY(server_need_thread(server, &thread));

	/* If this fails, the client hears why when it asks for the trace. */
	bool wants_values = server->prefers_values ||
			    (!server_client_replays(server) && target_can_record_values());
	if (server->options.records_new_runs)
		error_free(inferior_start_recording(server, thread->inferior, wants_values));
	return write_stop(server, server->reply.stream, thread, (struct stop){ .signal = SIGTRAP });
}

struct bkt_error *handle_attach(struct server *server, struct request *request)
{
	uint64_t pid = request_number(request);
	struct remote_thread *first;
	struct target *target;

	request->failed |= pid == 0 || pid > INT32_MAX;
	TRY(request_end(request));
	TRY(server_attach(server, (pid_t)pid, &target));
	TRY(server_need_thread(server, &first));
	if (!server->client.is_non_stop)
		return write_stop(server, server->reply.stream, first, (struct stop){ 0 });

	vector_for_each(thread, &first->inferior->threads)
		TRY(report_stop(server, *thread, (struct stop){ 0 }));
	return reply_ok(server);
}

static struct bkt_error *request_inferior(struct server *server, struct request *request,
					  struct inferior **ret)
{
	uint64_t pid = request_is_empty(request) ? ANY_ID : request_number(request);

	request->failed |= pid > INT32_MAX;
	TRY(request_end(request));
	/* Without the multiprocess feature, GDB makes up an id. */
	return server_need_inferior(server, server->client.has_multiprocess ? (int64_t)pid : ANY_ID,
				    ret);
}

/* A saved trace stays as it is, for the next client. */
static struct bkt_error *release_inferior(struct server *server, struct inferior *inferior,
					  bool kills)
{
	struct target *target = &inferior->target;

	drop_queued_stops(server, inferior->pid);
	if (target->is_saved)
		return NULL;

	inferior->has_ended = true;
	inferior->is_resumed = false;
	if (!target_has_process(target))
		return NULL;
	return kills ? target_kill(target) : target_detach(target);
}

struct bkt_error *handle_kill(struct server *server, struct request *request)
{
	struct inferior *inferior;

	TRY(request_inferior(server, request, &inferior));
	TRY(release_inferior(server, inferior, true));
	server_drop_unused_child(server, inferior);
	return reply_ok(server);
}

struct bkt_error *handle_kill_all(struct server *server, struct request *request)
{
	TRY(request_end(request));
	server->withholds_reply = !server->client.is_lldb;
	vector_for_each(inferior, &server->inferiors)
		TRY(release_inferior(server, *inferior, true));
	return server->withholds_reply ? NULL : reply(server, "X%02x", signal_to_protocol(SIGKILL));
}

struct bkt_error *handle_detach(struct server *server, struct request *request)
{
	struct inferior *inferior;

	request_accept(request, ";");
	TRY(request_inferior(server, request, &inferior));
	TRY(release_inferior(server, inferior, false));
	server_drop_unused_child(server, inferior);
	return reply_ok(server);
}

struct bkt_error *handle_is_attached(struct server *server, struct request *request)
{
	struct inferior *inferior;

	TRY(request_inferior(server, request, &inferior));

	const struct target *target = &inferior->target;
	return reply(server, "%d", target->is_saved || target_is_attached(target));
}

static struct bkt_error *remove_variable(struct run_settings *run, const char *name, size_t length)
{
	text_vector *variables = &run->environment;

	for (char **next = environ; !run->has_environment && *next; next++)
		TRY(text_vector_take(variables, strdup(*next)));
	run->has_environment = true;

	for (size_t i = variables->count; i-- > 0;) {
		char *variable = variables->items[i];

		if (strncmp(variable, name, length) == 0 && variable[length] == '=') {
			free(variable);
			vector_remove(variables, i, 1);
			variables->items[variables->count] = NULL;
		}
	}
	return NULL;
}

struct bkt_error *handle_set_variable(struct server *server, struct request *request)
{
	AUTO_FREE char *variable = NULL;

	TRY(request_string(request, &variable));
	request->failed |= !strchr(variable, '=');
	TRY(request_end(request));
	TRY(remove_variable(&server->run, variable, strcspn(variable, "=")));
	TRY(text_vector_take(&server->run.environment, TAKE(variable)));
	return reply_ok(server);
}

struct bkt_error *handle_unset_variable(struct server *server, struct request *request)
{
	AUTO_FREE char *name = NULL;

	TRY(request_string(request, &name));
	TRY(request_end(request));
	TRY(remove_variable(&server->run, name, strlen(name)));
	return reply_ok(server);
}

struct bkt_error *handle_reset_environment(struct server *server, struct request *request)
{
	text_vector_deinit(&server->run.environment);
	server->run.has_environment = false;
	return reply_ok(server);
}

struct bkt_error *handle_working_directory(struct server *server, struct request *request)
{
	AUTO_FREE char *directory = NULL;

	TRY(request_string(request, &directory));
	TRY(request_end(request));
	free(server->run.directory);
	server->run.directory = *directory ? TAKE(directory) : NULL;
	return reply_ok(server);
}

struct bkt_error *handle_randomization(struct server *server, struct request *request)
{
	bool is_disabled;

	TRY(handle_switch(server, request, &is_disabled));
	server->run.randomizes = !is_disabled;
	return NULL;
}
