{
  global: trtmc_entries;
  local: *;
};
