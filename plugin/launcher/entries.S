/* What the prebuilt launcher has for trtmc/compile/launcher_image.py to fill in. */

/* Entry i lies at 16 * i. It becomes a function when a symbol is added for it. */
  .text
  .balign 16
  .globl trtmc_entries
trtmc_entries:
  .set number, 0
  .rept 1024
#ifdef __aarch64__
  hint 34 /* bti c */
  mov w0, number
  b trtmc_launch
#else
  endbr64
  mov $number, %edi
  jmp trtmc_launch
#endif
  .balign 16
  .set number, number + 1
  .endr

/* The linker is told to put this last, in a segment of its own, so it can grow. */
  .section .trtmc_data, "a"
  .balign 64
  .globl trtmc_launch_data
  .hidden trtmc_launch_data
trtmc_launch_data:
  .quad 0

  .section .note.GNU-stack, "", @progbits
