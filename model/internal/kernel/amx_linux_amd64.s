#include "textflag.h"

// Go's assembler does not know AMX. These take tiles and registers by number.
#define rAX 0
#define rCX 1
#define rDX 2
#define rBX 3
#define rSI 6
#define rDI 7

#define VEX(prefix, opcode) BYTE $0xc4; BYTE $0xe2; BYTE $(prefix); BYTE $(opcode)
#define STRIDED(tile, base, stride, offset) BYTE $(0x84|(tile<<3)); BYTE $((stride<<3)|base); LONG $(offset)

#define LDTILECFG(base) VEX(0x78, 0x49); BYTE $(base)
#define TILERELEASE VEX(0x78, 0x49); BYTE $0xc0
#define TILEZERO(tile) VEX(0x7b, 0x49); BYTE $(0xc0|(tile<<3))
#define TILELOADD(tile, base, stride, offset) VEX(0x7b, 0x4b); STRIDED(tile, base, stride, offset)
#define TILESTORED(tile, base, stride, offset) VEX(0x7a, 0x4b); STRIDED(tile, base, stride, offset)
#define TDPBF16PS(c, a, b) VEX(((15-b)<<3)|2, 0x5c); BYTE $(0xc0|(c<<3)|a)

// config has palette 1, and makes all eight tiles 64 bytes wide and 16 lines high.
DATA config<>+0(SB)/8, $1
DATA config<>+16(SB)/8, $0x0040004000400040
DATA config<>+24(SB)/8, $0x0040004000400040
DATA config<>+48(SB)/8, $0x1010101010101010
GLOBL config<>(SB), RODATA|NOPTR, $64

// HALVES rounds x to a bfloat16 in high, and leaves the rest, rounded likewise, in the top half of x.
#define HALVES(x, high) \
	VPADDD Z30, x, high;    \
	VPANDD Z31, high, high; \
	VSUBPS high, x, x;      \
	VPADDD Z30, x, x

// PAIR sets first to its own top half below the top half of second.
#define PAIR(first, second) \
	VPSRLD     $16, first, first; \
	VPTERNLOGD $0xf8, Z31, second, first

// amxSplit takes count pairs of vectors from each of some rows, and writes a line of high halves and one of low
// halves for each pair. The lines of a row follow those of the last. Bits 0 to 15 of masks say which lanes of the
// first vector exist, and the next 16 which of the second.
TEXT ·amxSplit(SB), NOSPLIT, $0-80
	MOVQ         dst+0(FP), R8
	MOVQ         src+8(FP), R9
	MOVQ         rows+16(FP), R10
	MOVQ         srcStep+40(FP), R11
	MOVQ         srcSecond+48(FP), BX
	MOVQ         dstStep+56(FP), R12
	MOVQ         dstLow+64(FP), DX
	MOVQ         masks+72(FP), AX
	KMOVW        AX, K1
	SHRQ         $16, AX
	KMOVW        AX, K2
	MOVL         $0x8000, AX
	VPBROADCASTD AX, Z30
	MOVL         $0xffff0000, AX
	VPBROADCASTD AX, Z31
	MOVQ         srcRow+32(FP), R13

row:
	MOVQ R8, DI
	MOVQ R9, SI
	MOVQ count+24(FP), CX

pair:
	VMOVUPS.Z (SI), K1, Z0
	VMOVUPS.Z (SI)(BX*1), K2, Z1
	HALVES(Z0, Z2)
	HALVES(Z1, Z3)
	PAIR(Z2, Z3)
	PAIR(Z0, Z1)
	VMOVUPS   Z2, (DI)
	VMOVUPS   Z0, (DI)(DX*1)
	ADDQ      R11, SI
	ADDQ      R12, DI
	DECQ      CX
	JG        pair

	ADDQ $64, R8
	ADDQ R13, R9
	DECQ R10
	JG   row
	VZEROUPPER
	RET

// QUARTERS gathers one quarter of lines 0, 4, 8 and 12 after the given one.
#define QUARTERS(at, z) \
	VBROADCASTF32X4 (at)(DI), z;         \
	VINSERTF32X4    $1, (at+256)(DI), z, z; \
	VINSERTF32X4    $2, (at+512)(DI), z, z; \
	VINSERTF32X4    $3, (at+768)(DI), z, z

// COLUMNS sets four registers to the columns that lie in one quarter of the lines.
#define COLUMNS(quarter, a, b, c, d) \
	QUARTERS(16*quarter, a);     \
	QUARTERS(16*quarter+64, b);  \
	QUARTERS(16*quarter+128, c); \
	QUARTERS(16*quarter+192, d); \
	VUNPCKLPS b, a, Z16;         \
	VUNPCKHPS b, a, Z17;         \
	VUNPCKLPS d, c, Z18;         \
	VUNPCKHPS d, c, Z19;         \
	VUNPCKLPD Z18, Z16, a;       \
	VUNPCKHPD Z18, Z16, b;       \
	VUNPCKLPD Z19, Z17, c;       \
	VUNPCKHPD Z19, Z17, d

#define LINES(quarter, a, b, c, d) \
	VMOVUPS a, (256*quarter)(DI);     \
	VMOVUPS b, (256*quarter+64)(DI);  \
	VMOVUPS c, (256*quarter+128)(DI); \
	VMOVUPS d, (256*quarter+192)(DI)

// amxTurn transposes tiles of 16×16 words where they lie.
TEXT ·amxTurn(SB), NOSPLIT, $0-16
	MOVQ tiles+0(FP), DI
	MOVQ count+8(FP), CX

tile:
	COLUMNS(0, Z0, Z1, Z2, Z3)
	COLUMNS(1, Z4, Z5, Z6, Z7)
	COLUMNS(2, Z8, Z9, Z10, Z11)
	COLUMNS(3, Z12, Z13, Z14, Z15)
	LINES(0, Z0, Z1, Z2, Z3)
	LINES(1, Z4, Z5, Z6, Z7)
	LINES(2, Z8, Z9, Z10, Z11)
	LINES(3, Z12, Z13, Z14, Z15)
	ADDQ $1024, DI
	DECQ CX
	JG   tile
	VZEROUPPER
	RET

// SUMS loads or stores tiles 0 to 3, which hold 32×32 sums of c from R9 on, in rows AX apart.
#define SUMS(move) \
	MOVQ R9, DI;           \
	move(0, rDI, rAX, 0);  \
	move(1, rDI, rAX, 64); \
	LEAQ (DI)(AX*8), DI;   \
	LEAQ (DI)(AX*8), DI;   \
	move(2, rDI, rAX, 0);  \
	move(3, rDI, rAX, 64)

// amxMultiply takes each of across strips of b down all strips of a. Tiles 4 and 5 hold a step of a's two
// panels, and 6 and 7 one of b's. With each step it prefetches fetch lines of both panels of b's next strip.
// Go never preempts assembly, so the tiles stay on this thread.
TEXT ·amxMultiply(SB), NOSPLIT, $0-112
	LEAQ config<>(SB), AX
	LDTILECFG(rAX)
	MOVQ $64, CX
	MOVQ bPanel+80(FP), R14

across:
	MOVQ a+0(FP), R8
	MOVQ c+16(FP), R9
	MOVQ down+48(FP), R10
	MOVQ b+8(FP), R13
	LEAQ (R13)(R14*2), R13
	CMPQ across+56(FP), $1
	CMOVQEQ after+24(FP), R13

down:
	CMPQ add+104(FP), $0
	JNE  load
	TILEZERO(0)
	TILEZERO(1)
	TILEZERO(2)
	TILEZERO(3)
	JMP  begin

load:
	MOVQ cRow+88(FP), AX
	SUMS(TILELOADD)

begin:
	MOVQ b+8(FP), BX
	MOVQ offsets+32(FP), R11
	MOVQ steps+40(FP), R12

step:
	MOVQ (R11), SI
	ADDQ R8, SI
	MOVQ aLow+72(FP), AX
	ADDQ SI, AX
	LEAQ (BX)(R14*1), DX

	// low·high
	TILELOADD(4, rAX, rCX, 0)
	TILELOADD(6, rBX, rCX, 0)
	TDPBF16PS(0, 4, 6)
	TILELOADD(7, rDX, rCX, 0)
	TDPBF16PS(1, 4, 7)
	ADDQ aPanel+64(FP), AX
	TILELOADD(5, rAX, rCX, 0)
	TDPBF16PS(2, 5, 6)
	TDPBF16PS(3, 5, 7)

	// high·high
	TILELOADD(4, rSI, rCX, 0)
	TDPBF16PS(0, 4, 6)
	TDPBF16PS(1, 4, 7)
	ADDQ aPanel+64(FP), SI
	TILELOADD(5, rSI, rCX, 0)
	TDPBF16PS(2, 5, 6)
	TDPBF16PS(3, 5, 7)

	// high·low
	TILELOADD(6, rBX, rCX, 1024)
	TDPBF16PS(0, 4, 6)
	TDPBF16PS(2, 5, 6)
	TILELOADD(7, rDX, rCX, 1024)
	TDPBF16PS(1, 4, 7)
	TDPBF16PS(3, 5, 7)

	MOVQ fetch+96(FP), AX
	JMP  fetched

prefetch:
	PREFETCHT1 (R13)
	PREFETCHT1 (R13)(R14*1)
	ADDQ       $64, R13

fetched:
	DECQ AX
	JGE  prefetch

	ADDQ $2048, BX
	ADDQ $8, R11
	DECQ R12
	JG   step

	MOVQ cRow+88(FP), AX
	SUMS(TILESTORED)
	SHLQ $5, AX
	ADDQ AX, R9
	ADDQ aPanel+64(FP), R8
	ADDQ aPanel+64(FP), R8
	DECQ R10
	JG   down

	ADDQ R14, b+8(FP)
	ADDQ R14, b+8(FP)
	ADDQ $128, c+16(FP)
	DECQ across+56(FP)
	JG   across
	TILERELEASE
	RET
