{
  global: __tvm_ffi_*; trtmc_manifest;
  local: *;
};
