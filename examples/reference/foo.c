#include <ruby.h>

/* Kernel#foo: yields once. */
static VALUE rb_foo(VALUE self) {
  rb_yield(Qnil);
  return self;
}

void Init_foo(void) { rb_define_method(rb_mKernel, "foo", rb_foo, 0); }
