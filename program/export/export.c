#include "program/export/export.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "program/passes.h"

enum { LONGEST_EXPORT_NAME = 200 };

// Loops count in int.
static void refuse_large_buffers(plan *p) {
  EACH_STEP(s, p->steps) EACH_MEMBER(m, s) EACH_OPERAND(o, m) {
    const bool is_large = o->count > INT32_MAX / 2 || o->buffer->bytes / size_of(o->dtype) > INT32_MAX / 2;
    if (is_large && o->role != AS_SAVED) tgi_refuse_step(p->tape, m, "has a tensor of 2^30 elements or more");
  }
}

// The outputs are copied last, so that an error leaves them alone. One that is an input is first copied to scratch,
// since another output may lie over it.
static void put_outputs_last(plan *p) {
  plan_step *outputs = NULL, **end = &outputs, **link = &p->steps;
  while (*link) {
    plan_step *s = *link;
    if (s->kind != OUTPUT_STEP) {
      link = &s->next;
      continue;
    }
    *link = s->next;
    s->next = NULL;
    *end = s;
    end = &s->next;
    if (s->operands->buffer->home != IN_INPUT || !s->operands->count) continue;
    plan_step *copy = tgi_plan_take(p, 1, sizeof *copy + 2 * sizeof(operand));
    buffer *staged = tgi_new_buffer(p, IN_ARENA, bytes_of(s->operands));
    if (!staged) return;
    *copy = (plan_step){*link, COPY_STEP, 2, (operand *)(copy + 1), .shape = s->shape};
    copy->operands[1] = *s->operands;
    s->operands->buffer = staged;
    s->operands->offset = 0;
    copy->operands[0] =
        (operand){staged, 0, s->operands->count, .dtype = s->operands->dtype, AS_RESULT, .writes = true};
    *link = copy;
  }
  *link = outputs;
}

static void improve(plan *p) {
  static void (*const PASSES[])(plan *) = {tgi_freeze_unchanged, tgi_merge_repeats,     tgi_read_through,
                                           tgi_drop_unused,      tgi_fold_into_weights, tgi_drop_unused,
                                           refuse_large_buffers, tgi_fold_constants,    tgi_write_through,
                                           tgi_accumulate,       tgi_fuse_maps,         put_outputs_last};
  for (size_t i = 0; i < sizeof PASSES / sizeof *PASSES && !failed(p->tape); i++) PASSES[i](p);
}

static void make_functions(exporter *e) {
  improve(e->plan);
  tgi_prepare_operations(e);
  if (failed(e->tape)) return;
  tgi_place_buffers(e->plan);
  tgi_name_state(e);
  tgi_write_steps(e);
  tgi_name_backups(e);
  tgi_write_run(e);
}

static void make_folders(tg_tape *tape, const char *folder) {
  char path[PATH_MAX];
  for (size_t end = 1; folder[end - 1] && end < sizeof path && !failed(tape); end++) {
    if (folder[end] && folder[end] != '/') continue;
    snprintf(path, sizeof path, "%.*s", (int)end, folder);
    struct stat about;
    if (stat(path, &about) != 0 && mkdir(path, 0777) != 0 && errno != EEXIST)
      tgi_fail(tape, TG_ERROR_FILE, "%.400s: cannot make the folder: %s", path, tgi_errno_text().text);
  }
}

static void write_files(exporter *e, const char *folder) {
  writer files[2];
  make_folders(e->tape, folder);
  tgi_begin_file(&files[0], e->tape, tgi_c_format(&e->module, "%s/%s.h", folder, e->module.name));
  tgi_begin_file(&files[1], e->tape, tgi_c_format(&e->module, "%s/%s.c", folder, e->module.name));
  tgi_write_header(e, &files[0]);
  tgi_write_source(e, &files[1]);
  tgi_finish_files(files, 2);
}

static void check_arguments(tg_tape *tape, const char *folder, const char *name) {
  if (!folder || !*folder)
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the folder is %s; \".\" is the current one", folder ? "empty" : "null");
  if (!name) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the name is null");
  } else if (!tgi_is_identifier(name)) {
    tgi_fail(
        tape, TG_ERROR_ARGUMENT,
        "the name \"%.200s\" is no C identifier; use letters, digits and _, starting with a letter, and no keyword",
        name);
  } else if (strlen(name) > LONGEST_EXPORT_NAME) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the name is longer than %d letters", LONGEST_EXPORT_NAME);
  }
}

// tg_run calls the function in these cases, which exported C cannot.
static void check_plan(const plan *p, const tg_tensor *inputs) {
  if (p->why_called) tgi_fail(p->tape, TG_ERROR_ARGUMENT, "the function cannot be exported, because %s", p->why_called);
  if (tgi_inputs_are_apart(p, inputs)) return;
  tgi_fail(p->tape, TG_ERROR_ARGUMENT,
           "an input was recorded from a variable, or is one that the function also gets in another way; give a "
           "constant, and let the function find its parameters by itself");
}

static void close_exporter(exporter *e) {
  close_text(&e->functions);
  close_text(&e->calls);
  close_key_table(&e->known);
  close_module(&e->module);
  tgi_free_plan(e->plan);
}

static void export_program(const tg_program *program, const tg_tensor *inputs, const char *folder, const char *name) {
  tg_tape *tape = program->tape;
  AT_EXIT(close_exporter)
  exporter e = {tape, .module = {tape, name, .helpers = {tape}}, {tape}, .functions = {tape}, {tape}};
  if (!(e.plan = tgi_trace_for_export(program, inputs))) return;
  KEEP_MODES(tape);
  tape->modes.trapping = false;
  check_plan(e.plan, inputs);
  if (!failed(tape)) make_functions(&e);
  if (!failed(tape)) write_files(&e, folder);
}

tg_status tg_export_c(tg_program *program, const tg_tensor *inputs, const char *folder, const char *name) {
  tg_tape *tape = tape_of_program(program);
  ENTER_UNTRACED(tape);
  if (!failed(tape)) check_arguments(tape, folder, name);
  if (!failed(tape) && tgi_check_inputs(program, inputs)) export_program(program, inputs, folder, name);
  return status_of(tape);
}
