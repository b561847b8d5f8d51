{
  global: tg_*;
  local: *;
};
