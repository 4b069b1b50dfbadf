# Takes a PC from reset to 64-bit mode with AVX-512, and jumps to the guest.
        .set ROM, 0xF0000
        .set GUEST, 0x100000

        .code16
first:  movl $0x2003, 0x1000            # Page tables: 32 MiB, mapped as they are.
        movl $0x3003, 0x2000
        mov $0x3000, %di
        mov $0x83, %eax
1:      mov %eax, (%di)
        add $0x200000, %eax
        add $8, %di
        cmp $0x3080, %di
        jne 1b
        mov $0x1000, %eax
        mov %eax, %cr3
        mov $0x40620, %eax              # OSXSAVE, OSXMMEXCPT, OSFXSR, PAE
        mov %eax, %cr4
        mov $0xC0000080, %ecx           # EFER.LME
        rdmsr
        or $0x100, %eax
        wrmsr
        lgdtl %cs:table - first
        mov $0x80000023, %eax           # PG, NE, MP, PE
        mov %eax, %cr0
        ljmpl $8, $ROM + wide - first

        .code64
wide:   xor %ecx, %ecx
        xor %edx, %edx
        mov $0xE7, %eax                 # x87, SSE, AVX and AVX-512 state
        xsetbv
        mov $0x90000, %esp
        mov $GUEST, %eax
        call *%rax

segments:
        .quad 0, 0x00209B0000000000
table:  .word 15
        .long ROM + segments - first

        .code16
        .org 0xFFF0
        ljmp $ROM >> 4, $0
        .org 0x10000
