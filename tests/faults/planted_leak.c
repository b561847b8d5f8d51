// Leaks a tape on purpose. Under --config=sanitize this must fail, or leaks in the other tests would pass unseen too.
#include "tests/support/expect.h"

Test(planted, leak) {
  for (int i = 0; i < 3; i++) cr_expect_not_null(tg_tape_new());  // the last one's address may linger on the stack
}
