// NAME.h: the state, the two functions, and what a caller must know of them.
#include <inttypes.h>

#include "program/export/export.h"

// tests/export measures it.
enum { STACK_BYTES = 4096 };

static bool is_overwritten(const exporter *e, int input) {
  const plan *p = e->plan;
  if (!p->inputs[input].is_variable) return false;
  EACH_BUFFER(b, p) {
    if (b->home == IN_INPUT && b->index == input) return b->writes != 0;
  }
  return false;
}

const char *tgi_c_input_parameter(exporter *e, int index) {
  const input_kind *kind = &e->plan->inputs[index];
  return tgi_c_format(&e->module, "%s%s *input%d", is_overwritten(e, index) ? "" : "const ",
                      kind->is_none ? "void" : tgi_c_type(kind->dtype), index);
}

void tgi_put_run_head(exporter *e, c_text *to) {
  size_t line_start = to->length;
  tgi_put(to, "int %s_run(%s_state *state", e->module.name, e->module.name);
  for (int i = 0; i < e->plan->input_count; i++) tgi_put_item(to, &line_start, false, tgi_c_input_parameter(e, i));
  for (int i = 0; i < e->plan->output_count; i++) {
    const plan_step *s = tgi_output_step(e, i);
    tgi_put_item(to, &line_start, false,
                 tgi_c_format(&e->module, "%s *output%d", s ? tgi_c_type(s->operands->dtype) : "void", i));
  }
  tgi_put(to, ")");
}

static void put_argument(const exporter *e, c_text *to, const char *kind, int index, tg_dtype dtype,
                         const tg_dims *shape) {
  tgi_put(to, "#define %s_%s%d_COUNT %" PRId64, e->module.name, kind, index,
          shape ? tgi_span(shape, 0, shape->count) : 0);
  if (shape) {
    tgi_put(to, " // %s %s\n", tg_dtype_name(dtype), SHAPE_TEXT(shape));
  } else {
    tgi_put(to, " // left out: give NULL\n");
  }
}

static void put_sizes(exporter *e, c_text *to) {
  const plan *p = e->plan;
  const char *name = e->module.name;
  tgi_put(to,
          "// The arguments are contiguous and row-major. A bool is a byte that is 0 or 1, and a 16-bit float is its "
          "bits.\n");
  for (int i = 0; i < p->input_count; i++)
    put_argument(e, to, "INPUT", i, p->inputs[i].dtype, p->inputs[i].is_none ? NULL : &p->inputs[i].shape);
  for (int i = 0; i < p->output_count; i++) {
    const plan_step *s = tgi_output_step(e, i);
    put_argument(e, to, "OUTPUT", i, s ? s->operands->dtype : TG_F32, s ? s->shape : NULL);
  }
  tgi_put(to, "\n#define %s_STATE_BYTES %" PRId64 " // the size of %s_state\n", name, bytes_in_list(&e->members), name);
  tgi_put(to, "#define %s_CONSTANT_BYTES %" PRId64 " // read-only: fixed weights, and the state's first values\n", name,
          bytes_in_list(&e->constants));
  tgi_put(to, "#define %s_STACK_BYTES %d // at most, beside what libm takes\n", name, STACK_BYTES);
}

// The widest types come first, so that there is no gap between members.
static void put_state(const exporter *e, c_text *to) {
  tgi_put(to, "\n// All that changes. It has no pointers, so it may be copied or saved as it is.\ntypedef struct {\n");
  for (size_t size = sizeof(int64_t); size; size /= 2) {
    for (const named_array *each = e->members.first; each; each = each->next) {
      if (size_of(each->dtype) != size) continue;
      tgi_put(to, "  %s %s", tgi_c_type(each->dtype), each->name);
      if (!each->is_scalar) tgi_put(to, "[%" PRId64 "]", each->count);
      tgi_put(to, ";%s%s\n", each->about ? " // " : "", each->about ? each->about : "");
    }
  }
  tgi_put(to, "} %s_state;\n", e->module.name);
}

void tgi_write_header(exporter *e, writer *out) {
  const char *name = e->module.name;
  SCOPED_TEXT(text, e->tape);
  tgi_put(&text,
          "// Written by tapegrad's tg_export_c. Compile %s.c as C99, and link it with libm.\n"
          "#ifndef %s_EXPORTED_H\n#define %s_EXPORTED_H\n\n"
          "#include <stdint.h>\n\n"
          "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n",
          name, name, name);
  put_sizes(e, &text);
  put_state(e, &text);
  tgi_put(
      &text,
      "\nenum {\n"
      "  %s_BAD_INDEX = 1, // an index or a label is out of range\n"
      "  %s_BAD_VALUE = 2, // another element is refused, such as a negative probability\n"
      "  %s_NOT_FINITE = 3 // a gradient or a scaled weight is inf or NaN, or a step would overflow\n"
      "};\n"
      "\n// Sets the state to what it was at the export.\n"
      "void %s_init(%s_state *state);\n"
      "\n// Returns 0, or one of the errors above. After an error the outputs and the state are as they were, but for\n"
      "// its scratch. An output may share memory with an input.\n",
      name, name, name, name, name);
  tgi_put_run_head(e, &text);
  tgi_put(&text, ";\n\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
  tgi_write_bytes(out, text_of(&text), text.length);
}
