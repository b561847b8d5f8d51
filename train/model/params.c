// Listing, finding, tying and freezing parameters.
#include <string.h>

#include "engine/label.h"
#include "engine/variable.h"
#include "tapegrad/layers.h"

static bool is_covered(const variable *v, const char *prefix, bool states) {
  for (const name_entry *name = v->is_state == states ? names_of(v) : NULL; name; name = name->tied) {
    if (tgi_after_prefix(name->text, prefix)) return true;
  }
  return false;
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

static void add_tied_name(tg_tape *tape, variable *of, const char *name) {
  const size_t bytes = strlen(name) + 1;
  name_entry *first = names_of(of), *entry = tgi_pool_take(tape, 1, sizeof *entry + bytes);
  if (!entry) return;
  *entry = (name_entry){memcpy(entry + 1, name, bytes), of, .tied = first->tied};
  if (tgi_add_name(tape, entry)) {
    first->tied = entry;
  } else {
    tgi_pool_give(tape, entry);
  }
}

tg_status tg_tie(const char *name, tg_tensor param) {
  tg_tape *tape = param.tape;
  ENTER_UNTRACED(tape);
  const node *n = node_of(tape, param);
  if (!n) return status_of(tape);
  const variable *owner = name ? tgi_find_variable(tape, name) : NULL;
  if (!owns_variable(n) || !variable_of(n)->name) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "%s is not a parameter or a state", tgi_describe(tape, n).text);
  } else if (!name || !*name) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the name is empty");
  } else if (!owner) {
    add_tied_name(tape, variable_of(n), name);
  } else if (owner != variable_of(n)) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the name \"%.200s\" is taken; tie it instead of making a second parameter",
             name);
  }
  return tape->status;
}

tg_status tg_set_frozen(tg_tape *tape, const char *prefix, bool frozen) {
  ENTER_UNTRACED(tape);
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
  ENTER_UNTRACED(x.tape);
  const variable *of = tgi_variable_of(x.tape, x);
  return of && has_sum(of);
}
