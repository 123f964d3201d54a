/* A 32-bit program that needs no 32-bit libraries. */
    .globl _start
_start:
    mov $29, %eax /* pause */
    int $0x80
    jmp _start
    .section .note.GNU-stack, "", @progbits
