//! Joins the PTX that LLVM has written for several modules.

/// The last line of a module's header.
const ADDRESS_SIZE: &str = ".address_size 64\n";
/// How the declarations of a module's own functions and variables start. Those of libdevice recur.
const PRIVATE: [&str; 5] = [
    ".func ",
    ".global ",
    ".const ",
    ".shared ",
    ".extern .shared ",
];

/// The first module's header, and the declarations of all.
pub(super) fn join(modules: impl Iterator<Item = impl AsRef<str>>) -> String {
    let mut all = String::new();
    for (number, module) in modules.enumerate() {
        let text = module.as_ref().trim_end_matches('\0');
        let Some((_, body)) = text.split_once(ADDRESS_SIZE).filter(|_| number > 0) else {
            all += text;
            continue;
        };
        let names = Vec::from_iter(body.lines().filter_map(private_name));
        for piece in body.split_inclusive(|letter| !is_in_name(letter)) {
            let name = piece.trim_end_matches(|letter| !is_in_name(letter));
            match names.contains(&name) {
                true => all += &format!("{name}${number}{}", &piece[name.len()..]),
                false => all += piece,
            }
        }
    }
    all
}

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_' || letter == '$'
}

fn private_name(line: &str) -> Option<&str> {
    let rest = PRIVATE
        .iter()
        .find_map(|start| line.strip_prefix(start))?
        .trim_start();
    // A function's result comes before its name.
    let rest = if rest.starts_with('(') {
        rest.split_once(')')?.1
    } else {
        rest
    };
    rest.split(['(', '[', ';', '='])
        .next()?
        .split_whitespace()
        .next_back()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_names_of_later_modules_get_their_number() {
        let body = |own: &str, kernel: &str| {
            format!(
                ".extern .shared .align 16 .b8 tile{own}[];
.global .align 4 .b8 table{own}[2] = {{1, 2}};
.func  (.param .b64 result) slow{own}
.visible .entry {kernel}() {{ mov.b64 %rd1, table{own}; call slow{own}, (slow_param); }}\n"
            )
        };
        let modules = ["f_0", "f_1"].map(|kernel| format!("{ADDRESS_SIZE}{}\0", body("", kernel)));
        let expected = format!("{ADDRESS_SIZE}{}{}", body("", "f_0"), body("$1", "f_1"));
        assert_eq!(join(modules.iter()), expected);
    }
}
