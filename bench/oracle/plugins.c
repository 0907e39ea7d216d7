// With PLUGIN defined, a library whose one function has that name. Otherwise the extension that
// opens such a library, calls a block through it, and closes it.
#ifdef PLUGIN

long PLUGIN(long (*callback)(long)) {
  for (volatile int i = 0; i < 50000; i++) {}
  return callback(1) + 1;
}

#else

#include <dlfcn.h>
#include <ruby.h>

static VALUE call(VALUE self, VALUE name) {
  char path[64];
  snprintf(path, sizeof path, "./%s.so", StringValueCStr(name));
  void *library = dlopen(path, RTLD_NOW);
  if (!library) rb_raise(rb_eLoadError, "%s", dlerror());
  ((long (*)(VALUE (*)(VALUE)))dlsym(library, StringValueCStr(name)))(rb_yield);
  dlclose(library);
  return self;
}

void Init_plugins(void) { rb_define_singleton_method(rb_define_module("Plugins"), "call", call, 1); }

#endif
