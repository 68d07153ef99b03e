//! The instructions that we use, as Intel's manual encodes them.
//!
//! A row has a name, which up to any `_` is the mnemonic, and then:
//!
//! | Column | Values |
//! |---|---|
//! | Family | `Legacy`, `Vex`, `Evex`, or `Either` of those two as the instruction set has it |
//! | Prefix | `NP` for none, `P66`, `PF2`, `PF3`, or `Lock` |
//! | Map | 0 for one-byte opcodes, 1 for `0F`, 2 for `0F38` and 3 for `0F3A` |
//! | Opcode | A condition's code is added to it |
//! | W | `W0`, `W1`, `WS` for 1 with a size of 64 bits, or `WE` for 1 in EVEX where VEX ignores it |
//! | L | `L0`, `L1`, or `LS` for the vector's size |
//! | Form | A word for each operand in Intel's order, and then any `/digit` that extends the opcode |
//!
//! In a form, the capital says where an operand is encoded: `R` in ModRM.reg, `V` in VEX.vvvv, `X` in the top of an immediate, and the
//! rest in ModRM.rm. Of those, `M` is a register or memory, `U` only a register, `A` only memory, and `G` memory with a vector
//! of indices. The small letter is the kind of register: `g`eneral, `b`yte, `v`ector or mas`k`. `I1` and `I4` are immediates
//! of so many bytes, and `J4` is a jump's distance.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Legacy,
    Vex,
    Evex,
    Either,
}

/// The first four are in the order of their codes in a VEX prefix.
#[derive(Clone, Copy, PartialEq)]
pub enum Prefix {
    NP,
    P66,
    PF3,
    PF2,
    Lock,
}

#[derive(Clone, Copy, PartialEq)]
pub enum WBit {
    W0,
    W1,
    WS,
    WE,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LBits {
    L0,
    L1,
    LS,
}

pub struct Encoding {
    pub family: Family,
    pub prefix: Prefix,
    pub map: u8,
    pub byte: u8,
    pub w: WBit,
    pub l: LBits,
    pub form: &'static str,
}

macro_rules! opcodes {
    ($($name:ident $family:ident $prefix:ident $map:literal $byte:literal $w:ident $l:ident $form:literal;)*) => {
        #[allow(non_camel_case_types, reason = "they are spelt as in assembly")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Opcode {
            $($name,)*
        }

        impl Opcode {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            pub fn encoding(self) -> &'static Encoding {
                const TABLE: &[Encoding] = &[$(Encoding {
                    family: Family::$family,
                    prefix: Prefix::$prefix,
                    map: $map,
                    byte: $byte,
                    w: WBit::$w,
                    l: LBits::$l,
                    form: $form,
                },)*];
                &TABLE[self as usize]
            }
        }
    };
}

opcodes! {
    // General registers
    mov                Legacy NP   0 0x8B WS L0 "Rg Mg";
    mov_imm            Legacy NP   0 0xC7 WS L0 "Ug I4 /0";
    mov_store          Legacy NP   0 0x89 WS L0 "A Rg";
    mov_store8         Legacy NP   0 0x88 W0 L0 "A Rb";
    mov_store16        Legacy P66  0 0x89 W0 L0 "A Rg";
    movzx_8            Legacy NP   1 0xB6 W0 L0 "Rg Mb";
    movzx_16           Legacy NP   1 0xB7 W0 L0 "Rg Mg";
    movsxd             Legacy NP   0 0x63 W1 L0 "Rg Mg";
    lea                Legacy NP   0 0x8D WS L0 "Rg A";
    sub                Legacy NP   0 0x2B WS L0 "Rg Mg";
    and                Legacy NP   0 0x23 WS L0 "Rg Mg";
    or                 Legacy NP   0 0x0B WS L0 "Rg Mg";
    xor                Legacy NP   0 0x33 WS L0 "Rg Mg";
    cmp                Legacy NP   0 0x3B WS L0 "Rg Mg";
    sub_imm            Legacy NP   0 0x81 WS L0 "Ug I4 /5";
    and_imm            Legacy NP   0 0x81 WS L0 "Ug I4 /4";
    or_imm             Legacy NP   0 0x81 WS L0 "Ug I4 /1";
    xor_imm            Legacy NP   0 0x81 WS L0 "Ug I4 /6";
    cmp_imm            Legacy NP   0 0x81 WS L0 "Mg I4 /7";
    neg                Legacy NP   0 0xF7 WS L0 "Ug /3";
    imul               Legacy NP   1 0xAF WS L0 "Rg Mg";
    imul_imm           Legacy NP   0 0x69 WS L0 "Rg Mg I4";
    mul                Legacy NP   0 0xF7 WS L0 "Mg /4";
    div                Legacy NP   0 0xF7 WS L0 "Mg /6";
    shl                Legacy NP   0 0xC1 WS L0 "Ug I1 /4";
    shr                Legacy NP   0 0xC1 WS L0 "Ug I1 /5";
    sar                Legacy NP   0 0xC1 WS L0 "Ug I1 /7";
    shlx               Vex    P66  2 0xF7 WS L0 "Rg Mg Vg";
    shrx               Vex    PF2  2 0xF7 WS L0 "Rg Mg Vg";
    sarx               Vex    PF3  2 0xF7 WS L0 "Rg Mg Vg";
    rorx               Vex    PF2  3 0xF0 WS L0 "Rg Mg I1";
    popcnt             Legacy PF3  1 0xB8 W0 L0 "Rg Mg";
    lzcnt              Legacy PF3  1 0xBD W0 L0 "Rg Mg";
    set                Legacy NP   1 0x90 W0 L0 "Ub /0";
    cmov               Legacy NP   1 0x40 WS L0 "Rg Mg";
    xchg               Legacy NP   0 0x87 WS L0 "A Rg";
    xadd               Legacy Lock 1 0xC1 WS L0 "A Rg";
    cmpxchg            Legacy Lock 1 0xB1 WS L0 "A Rg";

    // Control
    j                  Legacy NP   1 0x80 W0 L0 "J4";
    jmp                Legacy NP   0 0xE9 W0 L0 "J4";
    jmp_indirect       Legacy NP   0 0xFF W0 L0 "A /4";
    ret                Legacy NP   0 0xC3 W0 L0 "";
    vzeroupper         Vex    NP   1 0x77 W0 L0 "";

    // Loads, stores and broadcasts
    vmovups            Either NP   1 0x10 W0 LS "Rv Mv";
    vmovupd            Either P66  1 0x10 WE LS "Rv Mv";
    vmovups_store      Either NP   1 0x11 W0 LS "A Rv";
    vmovupd_store      Either P66  1 0x11 WE LS "A Rv";
    vmovd              Either P66  1 0x6E W0 L0 "Rv Mg";
    vmovq              Either P66  1 0x6E W1 L0 "Rv Mg";
    vmovd_store        Either P66  1 0x7E W0 L0 "Mg Rv";
    vmovq_store        Either P66  1 0x7E W1 L0 "Mg Rv";
    vmovhps            Either NP   1 0x16 W0 L0 "Rv Vv A";
    vpinsrb            Either P66  3 0x20 W0 L0 "Rv Vv A I1";
    vpinsrw            Either P66  1 0xC4 W0 L0 "Rv Vv A I1";
    vpmaskmovd         Vex    P66  2 0x8C W0 LS "Rv Vv A";
    vpmaskmovd_store   Vex    P66  2 0x8E W0 LS "A Vv Rv";
    vpgatherdd_vex     Vex    P66  2 0x90 W0 LS "Rv G Vv";
    vpgatherdq_vex     Vex    P66  2 0x90 W1 LS "Rv G Vv";
    vpgatherdd         Evex   P66  2 0x90 W0 LS "Rv G";
    vpgatherdq         Evex   P66  2 0x90 W1 LS "Rv G";
    vpbroadcastd       Either P66  2 0x58 W0 LS "Rv Mv";
    vpbroadcastq_vex   Vex    P66  2 0x59 W0 LS "Rv Mv";
    vpbroadcastq       Evex   P66  2 0x59 W1 LS "Rv Mv";

    // Moving lanes about
    vextracti128       Vex    P66  3 0x39 W0 L1 "Uv Rv I1";
    vextracti64x4      Evex   P66  3 0x3B W1 LS "Uv Rv I1";
    vinserti128        Either P66  3 0x38 W0 LS "Rv Vv Mv I1";
    vinserti64x4       Evex   P66  3 0x3A W1 LS "Rv Vv Mv I1";
    vpermd             Either P66  2 0x36 W0 LS "Rv Vv Mv";
    vpermq             Vex    P66  3 0x00 W1 L1 "Rv Mv I1";
    vpermt2d           Evex   P66  2 0x7E W0 LS "Rv Vv Mv";
    vpshufb            Vex    P66  2 0x00 W0 LS "Rv Vv Mv";
    vshufps            Either NP   1 0xC6 W0 LS "Rv Vv Mv I1";
    vunpcklps          Either NP   1 0x14 W0 LS "Rv Vv Mv";
    vunpckhps          Either NP   1 0x15 W0 LS "Rv Vv Mv";
    vpblendd           Vex    P66  3 0x02 W0 LS "Rv Vv Mv I1";
    vblendvps          Vex    P66  3 0x4A W0 LS "Rv Vv Mv Xv";
    vpblendmd          Evex   P66  2 0x64 W0 LS "Rv Vv Mv";
    vpblendmq          Evex   P66  2 0x64 W1 LS "Rv Vv Mv";

    // Integers
    vpaddd             Either P66  1 0xFE W0 LS "Rv Vv Mv";
    vpaddq             Either P66  1 0xD4 WE LS "Rv Vv Mv";
    vpsubd             Either P66  1 0xFA W0 LS "Rv Vv Mv";
    vpsubq             Either P66  1 0xFB WE LS "Rv Vv Mv";
    vpmulld            Either P66  2 0x40 W0 LS "Rv Vv Mv";
    vpmullq            Evex   P66  2 0x40 W1 LS "Rv Vv Mv";
    vpmuludq           Either P66  1 0xF4 WE LS "Rv Vv Mv";
    vpand              Either P66  1 0xDB W0 LS "Rv Vv Mv";
    vpandn             Either P66  1 0xDF W0 LS "Rv Vv Mv";
    vpor               Either P66  1 0xEB W0 LS "Rv Vv Mv";
    vpxor              Either P66  1 0xEF W0 LS "Rv Vv Mv";
    vpslld             Either P66  1 0x72 W0 LS "Vv Uv I1 /6";
    vpsllq             Either P66  1 0x73 WE LS "Vv Uv I1 /6";
    vpsrld             Either P66  1 0x72 W0 LS "Vv Uv I1 /2";
    vpsrlq             Either P66  1 0x73 WE LS "Vv Uv I1 /2";
    vpsrad             Either P66  1 0x72 W0 LS "Vv Uv I1 /4";
    vpsraq             Evex   P66  1 0x72 W1 LS "Vv Uv I1 /4";
    vprold             Evex   P66  1 0x72 W0 LS "Vv Mv I1 /1";
    vprolq             Evex   P66  1 0x72 W1 LS "Vv Mv I1 /1";
    vpsllvd            Either P66  2 0x47 W0 LS "Rv Vv Mv";
    vpsllvq            Either P66  2 0x47 W1 LS "Rv Vv Mv";
    vpsrlvd            Either P66  2 0x45 W0 LS "Rv Vv Mv";
    vpsrlvq            Either P66  2 0x45 W1 LS "Rv Vv Mv";
    vpsravd            Either P66  2 0x46 W0 LS "Rv Vv Mv";
    vpsravq            Evex   P66  2 0x46 W1 LS "Rv Vv Mv";
    vpminud            Either P66  2 0x3B W0 LS "Rv Vv Mv";
    vpminsd            Either P66  2 0x39 W0 LS "Rv Vv Mv";
    vpminuq            Evex   P66  2 0x3B W1 LS "Rv Vv Mv";
    vpminsq            Evex   P66  2 0x39 W1 LS "Rv Vv Mv";
    vpmaxud            Either P66  2 0x3F W0 LS "Rv Vv Mv";
    vpmaxsd            Either P66  2 0x3D W0 LS "Rv Vv Mv";
    vpmaxuq            Evex   P66  2 0x3F W1 LS "Rv Vv Mv";
    vpmaxsq            Evex   P66  2 0x3D W1 LS "Rv Vv Mv";
    vplzcntd           Evex   P66  2 0x44 W0 LS "Rv Mv";

    // Floats
    vaddps             Either NP   1 0x58 W0 LS "Rv Vv Mv";
    vaddpd             Either P66  1 0x58 WE LS "Rv Vv Mv";
    vsubps             Either NP   1 0x5C W0 LS "Rv Vv Mv";
    vsubpd             Either P66  1 0x5C WE LS "Rv Vv Mv";
    vmulps             Either NP   1 0x59 W0 LS "Rv Vv Mv";
    vmulpd             Either P66  1 0x59 WE LS "Rv Vv Mv";
    vdivps             Either NP   1 0x5E W0 LS "Rv Vv Mv";
    vdivpd             Either P66  1 0x5E WE LS "Rv Vv Mv";
    vminps             Either NP   1 0x5D W0 LS "Rv Vv Mv";
    vminpd             Either P66  1 0x5D WE LS "Rv Vv Mv";
    vmaxps             Either NP   1 0x5F W0 LS "Rv Vv Mv";
    vmaxpd             Either P66  1 0x5F WE LS "Rv Vv Mv";
    vsqrtps            Either NP   1 0x51 W0 LS "Rv Mv";
    vsqrtpd            Either P66  1 0x51 WE LS "Rv Mv";
    vroundps           Either P66  3 0x08 W0 LS "Rv Mv I1";
    vroundpd           Either P66  3 0x09 WE LS "Rv Mv I1";
    vfmadd213ps        Either P66  2 0xA8 W0 LS "Rv Vv Mv";
    vfmadd213pd        Either P66  2 0xA8 W1 LS "Rv Vv Mv";
    vfmadd231ps        Either P66  2 0xB8 W0 LS "Rv Vv Mv";
    vfmadd231pd        Either P66  2 0xB8 W1 LS "Rv Vv Mv";

    // Comparisons
    vucomiss           Either NP   1 0x2E W0 L0 "Rv Mv";
    vucomisd           Either P66  1 0x2E WE L0 "Rv Mv";
    vcmpps_vex         Vex    NP   1 0xC2 W0 LS "Rv Vv Mv I1";
    vcmppd_vex         Vex    P66  1 0xC2 W0 LS "Rv Vv Mv I1";
    vpcmpeqd           Vex    P66  1 0x76 W0 LS "Rv Vv Mv";
    vpcmpeqq           Vex    P66  2 0x29 W0 LS "Rv Vv Mv";
    vpcmpgtd           Vex    P66  1 0x66 W0 LS "Rv Vv Mv";
    vpcmpgtq           Vex    P66  2 0x37 W0 LS "Rv Vv Mv";
    vcmpps             Evex   NP   1 0xC2 W0 LS "Rk Vv Mv I1";
    vcmppd             Evex   P66  1 0xC2 W1 LS "Rk Vv Mv I1";
    vpcmpud            Evex   P66  3 0x1E W0 LS "Rk Vv Mv I1";
    vpcmpd             Evex   P66  3 0x1F W0 LS "Rk Vv Mv I1";
    vpcmpuq            Evex   P66  3 0x1E W1 LS "Rk Vv Mv I1";
    vpcmpq             Evex   P66  3 0x1F W1 LS "Rk Vv Mv I1";

    // Masks
    vmovmskps          Vex    NP   1 0x50 W0 LS "Rg Uv";
    kmovw              Vex    NP   1 0x90 W0 L0 "Rk Mk";
    kmovw_store        Vex    NP   1 0x91 W0 L0 "A Rk";
    kmovw_from_general Vex    NP   1 0x92 W0 L0 "Rk Ug";
    kmovw_to_general   Vex    NP   1 0x93 W0 L0 "Rg Uk";
    kandw              Vex    NP   1 0x41 W0 L1 "Rk Vk Uk";
    kandnw             Vex    NP   1 0x42 W0 L1 "Rk Vk Uk";
    korw               Vex    NP   1 0x45 W0 L1 "Rk Vk Uk";
    kxorw              Vex    NP   1 0x47 W0 L1 "Rk Vk Uk";
    knotw              Vex    NP   1 0x44 W0 L0 "Rk Uk";
    kunpckbw           Vex    P66  1 0x4B W0 L1 "Rk Vk Uk";
    kshiftrw           Vex    P66  3 0x30 W1 L0 "Rk Uk I1";

    // Conversions
    vpmovzxbd          Either P66  2 0x31 W0 LS "Rv Mv";
    vpmovzxwd          Either P66  2 0x33 W0 LS "Rv Mv";
    vpmovzxdq          Either P66  2 0x35 W0 LS "Rv Mv";
    vpmovsxdq          Either P66  2 0x25 W0 LS "Rv Mv";
    vpmovdb            Evex   PF3  2 0x31 W0 LS "Mv Rv";
    vpmovdw            Evex   PF3  2 0x33 W0 LS "Mv Rv";
    vcvtph2ps          Either P66  2 0x13 W0 LS "Rv Mv";
    vcvtps2ph          Either P66  3 0x1D W0 LS "Uv Rv I1";
    vcvtps2pd          Either NP   1 0x5A W0 LS "Rv Mv";
    vcvtpd2ps          Either P66  1 0x5A WE LS "Rv Mv";
    vcvtdq2ps          Either NP   1 0x5B W0 LS "Rv Mv";
    vcvtdq2pd          Either PF3  1 0xE6 W0 LS "Rv Mv";
    vcvtudq2ps         Evex   PF2  1 0x7A W0 LS "Rv Mv";
    vcvtudq2pd         Evex   PF3  1 0x7A W0 LS "Rv Mv";
    vcvtqq2ps          Evex   NP   1 0x5B W1 LS "Rv Mv";
    vcvtqq2pd          Evex   PF3  1 0xE6 W1 LS "Rv Mv";
    vcvtuqq2ps         Evex   PF2  1 0x7A W1 LS "Rv Mv";
    vcvtuqq2pd         Evex   PF3  1 0x7A W1 LS "Rv Mv";
    vcvttps2dq         Either PF3  1 0x5B W0 LS "Rv Mv";
    vcvttpd2dq         Either P66  1 0xE6 WE LS "Rv Mv";
    vcvttps2udq        Evex   NP   1 0x78 W0 LS "Rv Mv";
    vcvttpd2udq        Evex   NP   1 0x78 W1 LS "Rv Mv";
    vcvttps2qq         Evex   P66  1 0x7A W0 LS "Rv Mv";
    vcvttpd2qq         Evex   P66  1 0x7A W1 LS "Rv Mv";
    vcvttps2uqq        Evex   P66  1 0x78 W0 LS "Rv Mv";
    vcvttpd2uqq        Evex   P66  1 0x78 W1 LS "Rv Mv";
    vcvtsi2ss          Either PF3  1 0x2A W1 L0 "Rv Vv Mg";
    vcvtsi2sd          Either PF2  1 0x2A W1 L0 "Rv Vv Mg";
    vcvttss2si         Either PF3  1 0x2C W1 L0 "Rg Mv";
    vcvttsd2si         Either PF2  1 0x2C W1 L0 "Rg Mv";
}

/// The codes of conditions on the flags. Flipping the lowest bit gives the opposite.
pub mod condition {
    pub const BELOW: u8 = 2;
    pub const NOT_BELOW: u8 = 3;
    pub const EQUAL: u8 = 4;
    pub const NOT_EQUAL: u8 = 5;
    pub const ABOVE: u8 = 7;
    pub const UNORDERED: u8 = 10;
    pub const LESS: u8 = 12;
}
