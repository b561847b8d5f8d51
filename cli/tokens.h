// Cuts an expression into tokens. Each typographic sign becomes the plain one: a token for "×" has the symbol "*".
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef enum { TOKEN_END, TOKEN_NUMBER, TOKEN_NAME, TOKEN_SYMBOL, TOKEN_SUPERSCRIPT, TOKEN_UNKNOWN } token_kind;

typedef struct {
  token_kind kind;
  const char *start;
  int length;          // in bytes
  double number;       // of a number or a superscript
  const char *symbol;  // "" unless it is a symbol; the words if, else, and and or count as symbols
} token;

// The first token of the text, past any spaces.
token read_token(const char *text);

static inline token token_after(token before) { return read_token(before.start + before.length); }
bool is_symbol(token t, const char *symbol);
// Whether the token is this word, in any case.
bool is_word(token t, const char *word);
