//! Compiles the isl that comes with isl-rs.

use std::fs;

use polyacc_build::{Result, Sources, IS_LINTING};

/// What `configure --with-int=imath-32` finds on Linux. Small integers stay unboxed, which makes isl
/// about three times as fast.
const CONFIG: &str = "\
#define USE_IMATH_FOR_MP
#define USE_SMALL_INT_OPT
#define HAVE___ATTRIBUTE__ 1
#define HAVE_DECL_FFS 1
#define HAVE_DECL_STRCASECMP 1
#define HAVE_DECL_STRNCASECMP 1
#include <isl_config_post.h>
";

const INTEGERS: [&str; 6] = [
    "isl_imath.c",
    "isl_int_sioimath.c",
    "isl_val_sioimath.c",
    "imath_wrap/gmp_compat.c",
    "imath_wrap/imath.c",
    "imath_wrap/imrat.c",
];

/// isl counts allocations and pivots against its budget, whatever they cost. These functions, which end as given,
/// also count their arithmetic, in about the time of one small integer's.
const WORK: [(&str, &str, &str); 7] = [
    (
        "isl_seq.c",
        "isl_seq_cpy(isl_int *dst, isl_int *src, unsigned len)\n{",
        "len",
    ),
    (
        "isl_seq.c",
        "isl_int m2, isl_int *src2, unsigned len)\n{",
        "len",
    ),
    ("isl_seq.c", "isl_int *prod)\n{", "len"),
    (
        "isl_tab.c",
        "isl_tab_pivot(struct isl_tab *tab, int row, int col)\n{",
        "tab->n_row * tab->n_col / 2",
    ),
    (
        "imath/imath.c",
        "mp_int_add(mp_int a, mp_int b, mp_int c) {",
        "8",
    ),
    (
        "imath/imath.c",
        "mp_int_mul(mp_int a, mp_int b, mp_int c) {",
        "16",
    ),
    (
        "imath/imath.c",
        "mp_int_div(mp_int a, mp_int b, mp_int q, mp_int r) {",
        "32",
    ),
];
/// So much of that between two operations counts as one more.
const WORK_PER_OPERATION: u32 = 200;
const WORK_COUNTER: &str = "__thread unsigned long polyacc_isl_work;";

fn count_work(sources: &Sources) -> Result {
    for (file, start, work) in WORK {
        let counting = format!("{start} extern {WORK_COUNTER} polyacc_isl_work += {work};");
        sources.replace(&format!("isl/{file}"), start, &counting)?;
    }
    let (head, step) = ("int isl_ctx_next_operation(", "ctx->operations++;");
    let charge = format!(
        "ctx->operations += 1 + polyacc_isl_work / {WORK_PER_OPERATION}; polyacc_isl_work = 0;"
    );
    sources.replace("isl/isl_ctx.c", head, &format!("{WORK_COUNTER}\n{head}"))?;
    sources.replace("isl/isl_ctx.c", step, &charge)
}

fn main() -> Result {
    let sources = Sources::copy("isl-rs")?;
    // A tableau loses its matrix if the budget runs out while it grows, and isl may then grow it again.
    let start = "int isl_tab_extend_cons(struct isl_tab *tab, unsigned n_new)\n{\n\tunsigned off;\n\n\tif (!tab";
    sources.replace("isl/isl_tab.c", start, &format!("{start} || !tab->mat"))?;
    count_work(&sources)?;
    if IS_LINTING {
        return Ok(());
    }

    let isl = sources.path("isl");
    fs::write(isl.join("isl_config.h"), CONFIG)?;
    fs::write(isl.join("include/isl/stdint.h"), "#include <stdint.h>\n")?;
    fs::write(isl.join("gitversion.h"), "#define GIT_HEAD_ID \"isl\"\n")?;

    let makefile = fs::read_to_string(isl.join("Makefile.am"))?.replace("\\\n", " ");
    let listed = (makefile.lines())
        .find_map(|line| line.strip_prefix("libisl_la_SOURCES ="))
        .ok_or("isl's Makefile.am lists no sources")?;
    let files = listed
        .split_whitespace()
        .filter(|file| file.ends_with(".c"));

    // Optimised under any profile, since most of the compiler's time goes here.
    cc::Build::new()
        .files(files.chain(INTEGERS).map(|file| isl.join(file)))
        .includes([&isl, &isl.join("include"), &isl.join("imath_wrap")])
        .std("gnu99")
        .opt_level(3)
        .debug(false)
        .warnings(false)
        // isl's messages name its files.
        .flag(format!("-ffile-prefix-map={}/=", isl.display()))
        .try_compile("isl")?;
    Ok(())
}
