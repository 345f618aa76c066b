fn main() {
    // The library is loaded into every program that a game's launcher runs, so it must need nothing
    // but glibc. zig links an unwinder statically by itself.
    if !std::env::var("RUSTC_LINKER").is_ok_and(|linker| linker.contains("zig")) {
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
