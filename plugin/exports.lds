{
  global: trtmc_*; setLoggerFinder; getCreators; getPluginCreators;
  local: *;
};
