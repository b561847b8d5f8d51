// Listing, finding and freezing parameters.
#include <string.h>

#include "engine/variable.h"
#include "tapegrad/layers.h"

static bool is_covered(const variable *v, const char *prefix, bool states) {
  if (!v->name || v->is_state != states) return false;
  const size_t length = prefix ? strlen(prefix) : 0;
  if (!length) return true;
  return strncmp(v->name, prefix, length) == 0 &&
         (prefix[length - 1] == '.' || !v->name[length] || v->name[length] == '.');
}

static int list_named(tg_tape *tape, const char *prefix, bool states, tg_tensor *list, int capacity) {
  if (capacity < 0 || (capacity && !list)) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the list is %s, but its capacity is %d", list ? "set" : "null", capacity);
    return 0;
  }
  if (failed(tape)) return 0;
  int count = 0;
  for (const variable *each = tape->variables; each; each = each->older) count += is_covered(each, prefix, states);
  int place = count;
  for (const variable *each = tape->variables; each; each = each->older) {
    if (is_covered(each, prefix, states) && --place < capacity && list) list[place] = handle_of(tape, each->node);
  }
  return count;
}

int tg_params(tg_tape *tape, const char *prefix, tg_tensor *list, int capacity) {
  ENTER(tape);
  return list_named(tape, prefix, false, list, capacity);
}

int tg_states(tg_tape *tape, const char *prefix, tg_tensor *list, int capacity) {
  ENTER(tape);
  return list_named(tape, prefix, true, list, capacity);
}

tg_tensor tg_find_param(tg_tape *tape, const char *name) {
  ENTER(tape);
  if (failed(tape)) return invalid(tape);
  const variable *found = name ? tgi_find_variable(tape, name) : NULL;
  if (found) return handle_of(tape, found->node);
  return tgi_fail(tape, TG_ERROR_ARGUMENT, "no parameter or state is called \"%.200s\"; tg_params lists them",
                  name ? name : "");
}

const char *tg_param_name(tg_tensor x) {
  ENTER(x.tape);
  const node *n = node_of(x.tape, x);
  return n && owns_variable(n) ? variable_of(n)->name : NULL;
}

tg_status tg_set_frozen(tg_tape *tape, const char *prefix, bool frozen) {
  ENTER(tape);
  if (!tg_params(tape, prefix, NULL, 0)) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "no parameter is under \"%.200s\"; tg_params lists them", prefix ? prefix : "");
    return status_of(tape);
  }
  for (variable *each = tape->variables; each; each = each->older) {
    if (!is_covered(each, prefix, false)) continue;
    if (frozen) tgi_clear_grad(tape, each);
    // Operations that took it for a constant may not have saved what its gradient needs.
    if (!frozen && !each->node->needs_grad) note_overwrite(tape, each);
    each->node->needs_grad = !frozen;
  }
  return TG_OK;
}

bool tg_is_frozen(tg_tensor x) {
  ENTER(x.tape);
  const variable *of = tgi_variable_of(x.tape, x);
  return of && !of->node->needs_grad;
}

bool tg_has_grad(tg_tensor x) {
  ENTER(x.tape);
  const variable *of = tgi_variable_of(x.tape, x);
  return of && of->grad;
}

tg_status tg_clear_grad(tg_tensor x) {
  ENTER(x.tape);
  variable *of = tgi_variable_of(x.tape, x);
  if (of) tgi_clear_grad(x.tape, of);
  return status_of(x.tape);
}
