/* The least that Triton Inference Server takes for a backend. It checks a config only with one. */
__attribute__((visibility("default"))) void* TRITONBACKEND_ModelInstanceExecute(void) { return 0; }
