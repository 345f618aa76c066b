// Functions whose first bytes are awkward to move.
#define FUNCTION(name) .globl name; .type name, @function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

    .text
    .p2align 4
FUNCTION(h_rip_relative)
    cmpl $7, seven(%rip)
    sete %al
    movzbl %al, %eax
    ret
END(h_rip_relative)

    .p2align 4
FUNCTION(h_short_branch)
    test %edi, %edi
    jz 1f
    mov $11, %eax
    ret
1:  mov $22, %eax
    ret
END(h_short_branch)

// An exception passes through the call that the jump displaces.
    .p2align 4
FUNCTION(h_calls_at_once)
    push %rbx
    .cfi_def_cfa_offset 16
    call throw_if_odd
    pop %rbx
    .cfi_def_cfa_offset 8
    ret
END(h_calls_at_once)

    .p2align 4
FUNCTION(h_one_byte)
    ret
END(h_one_byte)
    .p2align 4

// Touches no register, and its caller relies on that.
FUNCTION(h_keeps_all)
    .nops 5
    ret
END(h_keeps_all)

// void call_with_registers(uint64_t general[9], uint8_t vectors[16][32]): loads both, calls
// h_keeps_all, and stores both back.
    .p2align 4
FUNCTION(call_with_registers)
    push %rbx
    push %rbp
    push %rbp
    .cfi_def_cfa_offset 32
    mov %rdi, %rbx
    mov %rsi, %rbp
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    vmovdqu 32 * \n(%rbp), %ymm\n
    .endr
    .set at, 0
    .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    mov at(%rbx), %\register
    .set at, at + 8
    .endr
    call h_keeps_all
    .set at, 0
    .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    mov %\register, at(%rbx)
    .set at, at + 8
    .endr
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    vmovdqu %ymm\n, 32 * \n(%rbp)
    .endr
    vzeroupper
    pop %rbp
    pop %rbp
    pop %rbx
    .cfi_def_cfa_offset 8
    ret
END(call_with_registers)

    .data
seven: .long 7
    .section .note.GNU-stack, "", @progbits
