# The code between a hooked function and the ring. Names in braces are filled in by stubs.rs.
#
# Every register is kept, not just those of arguments and results: gcc's callers rely on whichever
# ones they can see the callee leave alone (-fipa-ra), and Windows code has another convention.
# Saving them all costs more than the rest of a hook, so the common case is written here with five,
# and only what is left goes to Rust.

.macro orbit_function name
    .p2align 4
    .globl \name
    .hidden \name
    .type \name, @function
\name:
    .cfi_startproc
.endm

.macro orbit_end name
    .cfi_endproc
    .size \name, . - \name
.endm

.macro orbit_push_five
    .irp register, rax, rcx, rdx, rsi, rdi
        push %\register
        .cfi_adjust_cfa_offset 8
    .endr
.endm

.macro orbit_pop_five
    .irp register, rdi, rsi, rdx, rcx, rax
        pop %\register
        .cfi_adjust_cfa_offset -8
    .endr
.endm

# Begins a record of \words words, the first of which is the time. Leaves the lane's state in rsi
# and the record in rcx. Goes to 7 if nobody listens, and to 8 or 9 if it takes Rust.
.macro orbit_begin_record kind, words
    mov {shortcut} + {lease}(%rip), %rax
    testl ${lease_mask}, (%rax)
    jz 7f
    mov orbit_lane_of_thread@gottpoff(%rip), %rax
    mov %fs:(%rax), %rsi
    test %rsi, %rsi
    jz 9f
    cmpb $0, {is_writing}(%rsi)
    jne 9f
    movb $1, {is_writing}(%rsi)
    mov {shortcut} + {reader}(%rip), %rax
    mov (%rax), %eax
    cmp %eax, {news}(%rsi)
    jne 8f
    mov {head}(%rsi), %rcx
    lea 8 + 8 * \words(%rcx), %rax
    cmp {limit}(%rsi), %rax
    ja 8f
    mov {shortcut} + {offset_mask}(%rip), %rdx
    test %rdx, %rdx
    jz 8f
    mov %rax, {head}(%rsi)
    and %rdx, %rcx
    add {records}(%rsi), %rcx
    movl $(\kind + ((8 * \words) << 16)), (%rcx)
    rdtsc
    mov %eax, 8(%rcx)
    mov %edx, 12(%rcx)
.endm

# Publishes the record and returns; or, from 8 and 9, calls \handler with every register saved.
.macro orbit_end_record handler
    mov {head}(%rsi), %rax
    mov {published}(%rsi), %rcx
    mov %rax, (%rcx)
    movb $0, {is_writing}(%rsi)
7:  .cfi_remember_state
    orbit_pop_five
    ret
    .cfi_restore_state
8:  movb $0, {is_writing}(%rsi)
9:  orbit_pop_five
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    .irp register, rax, rdx, rsi, rdi, r9, r10, r11, r8, rcx
        push %\register
    .endr
    # x87, SSE, AVX and AVX-512 state takes 2688 bytes, and its header must start as zeros.
    sub $2688, %rsp
    and $-64, %rsp
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
        movq $0, 512 + 8 * \n(%rsp)
    .endr
    mov $0xe7, %eax
    xor %edx, %edx
    xsave64 (%rsp)
    lea -72(%rbp), %rdi
    lea 8(%rbp), %rsi
    call \handler
    mov $0xe7, %eax
    xor %edx, %edx
    xrstor64 (%rsp)
    lea -72(%rbp), %rsp
    .irp register, rcx, r8, r11, r10, r9, rdi, rsi, rdx, rax
        pop %\register
    .endr
    pop %rbp
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
    ret
.endm

.pushsection .text

# After the pushes, 40(%rsp) is the link into the trampoline, and 48(%rsp) the call's slot.
orbit_function orbit_hook_entry
    orbit_push_five
    mov 40(%rsp), %rax
    cmpl ${first_function}, -{link_to_tag}(%rax)
    jb 9f
    mov orbit_hook_thread@gottpoff(%rip), %rax
    cmpl $0, %fs:{activity}(%rax)
    jne 9f

    # Finds the stub that the caller has already. After a tail call there is none.
    mov 48(%rsp), %rdx
    movabs ${hash_factor}, %rdi
    imul %rdx, %rdi
    shr ${hash_shift}, %rdi
    lea {originals}(%rip), %rsi
    mov ${probes}, %ecx
2:  mov (%rsi, %rdi, 8), %rax
    test %rax, %rax
    jz 9f
    cmp %rax, %rdx
    je 3f
    inc %edi
    and $({stubs} - 1), %edi
    dec %ecx
    jnz 2b
    jmp 9f

3:  orbit_begin_record {enter}, 3
    mov 40(%rsp), %rax
    mov -{link_to_tag}(%rax), %eax
    mov %eax, 4(%rcx)
    lea 48(%rsp), %rax
    mov %rax, 16(%rcx)
    mov (%rax), %rdx
    mov %rdx, 24(%rcx)
    imul ${stub_bytes}, %rdi
    lea orbit_hook_stubs(%rip), %rdx
    add %rdx, %rdi
    mov %rdi, (%rax)
    orbit_end_record {on_entry}
orbit_end orbit_hook_entry

# The stub's call has put its link where the call's return address was.
orbit_function orbit_hook_return
    orbit_push_five
    orbit_begin_record {leave}, 2
    movl $0, 4(%rcx)
    lea 40(%rsp), %rax
    mov %rax, 16(%rcx)
    orbit_end_record {on_return}
orbit_end orbit_hook_return

# To an unwinder a stub is a frame of no size, whose return address is its jump's target.
    .p2align 4
    .cfi_startproc simple
    # libgcc tells frames apart by their CFA, so a stub's must differ from its callee's.
    .cfi_def_cfa %rsp, 4
    # rsp = rsp + 0
    .cfi_escape 0x16, 7, 2, 0x77, 0
    # stub = rip & -16; rip = *(stub + 11 + *(u32 *)(stub + 7))
    .cfi_escape 0x16, 16, 14, 0x80, 0, 0x09, 0xf0, 0x1a, 0x12, 0x23, 7, 0x94, 4, 0x22, 0x23, 11, 0x06
    # Unwinders look up the byte before a return address.
    .fill {stub_bytes}, 1, 0xcc
    .globl orbit_hook_stubs
    .hidden orbit_hook_stubs
    .type orbit_hook_stubs, @function
orbit_hook_stubs:
    .set .Lorbit_stub, 0
    .rept {stubs}
        call orbit_hook_return
        jmp *{originals} + 8 * .Lorbit_stub(%rip)
        .fill {stub_bytes} - 11, 1, 0xcc
        .set .Lorbit_stub, .Lorbit_stub + 1
    .endr
orbit_end orbit_hook_stubs
.popsection

.pushsection .tbss
    .p2align 3
    .globl orbit_hook_thread
    .hidden orbit_hook_thread
orbit_hook_thread:
    .zero {thread_bytes}
.popsection
