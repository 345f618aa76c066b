// The function that the snapshots of `orbit annotate` show. It is never run.
    .text
    .globl physics
    .type physics, @function
physics:
    xor %eax, %eax
1:
    add %rdi, %rax
    dec %rdi
    jnz 1b
    ret
    .size physics, . - physics
    .section .note.GNU-stack, "", @progbits
