//! `vprintf`, the call that `printf` and `gpu.printf` become.

use super::access::Reference;
use super::decoder::{Decoded, Decoder, action};
use super::{Machine, Op};
use crate::fault::Checked;
use crate::lanes::{WARP_SIZE, lanes};
use crate::memory::{Access, Places, Request, Space};
use std::ffi::{CString, c_char, c_int, c_void};

unsafe extern "C" {
    fn printf(format: *const c_char, ...) -> c_int;
    fn fflush(stream: *mut c_void) -> c_int;
}

/// The operands are the call's result and its two arguments: the format and the values.
pub fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    d.context.is_serial = true;
    let result = Reference::decode(d, Space::Argument, Access::Write, 4)?;
    let format = Reference::decode(d, Space::Argument, Access::Read, 8)?;
    let values = Reference::decode(d, Space::Argument, Access::Read, 8)?;
    Ok(Op::Run(action(move |machine, active| {
        let mut pointers = [[0; WARP_SIZE]; 2];
        for (argument, pointers) in [format, values].iter().zip(&mut pointers) {
            argument.with_places(machine, active, |_, places| {
                places.for_each(|lane, place| pointers[lane] = place.read(0, 8));
            })?;
        }
        for lane in lanes(active) {
            let mut printer = Printer {
                machine,
                lane,
                next_value: pointers[1][lane],
            };
            let count = printer.print(pointers[0][lane])?;
            result.with_places(machine, 1 << lane, |_, places| {
                places.of(lane).set_word(0, count)
            })?;
        }
        // SAFETY: null means every stream.
        unsafe { fflush(std::ptr::null_mut()) };
        Ok(())
    })))
}

struct Printer<'a, 'm> {
    machine: &'a mut Machine<'m>,
    lane: usize,
    next_value: u64,
}

impl Printer<'_, '_> {
    fn read(&mut self, address: u64, size: usize) -> Checked<u64> {
        let (addresses, active) = (&[address; WARP_SIZE], 1 << self.lane);
        let request = Request {
            space: Space::Generic,
            access: Access::Read,
            size,
            addresses,
            active,
        };
        let mut places = Places::new();
        self.machine.port.resolve_uncounted(request, &mut places)?;
        Ok(places.of(self.lane).read(0, size))
    }

    fn string(&mut self, start: u64) -> Checked<Vec<u8>> {
        (start..=u64::MAX)
            .map(|address| self.read(address, 1).map(|byte| byte as u8))
            .take_while(|byte| !matches!(byte, Ok(0)))
            .collect()
    }

    fn value(&mut self, size: usize) -> Checked<u64> {
        let address = self
            .next_value
            .wrapping_add(self.next_value.wrapping_neg() % size as u64);
        self.next_value = address.wrapping_add(size as u64);
        self.read(address, size)
    }

    /// Writes through the host's C library, so that the program's own output stays in order.
    /// Returns the number of conversions.
    fn print(&mut self, format: u64) -> Checked<u32> {
        let format = self.string(format)?;
        let (mut rest, mut count) = (&format[..], 0);
        while let Some(percent) = rest.iter().position(|&byte| byte == b'%') {
            write(&rest[..percent]);
            rest = &rest[percent..];
            let options = rest[1..]
                .iter()
                .take_while(|byte| b"#0123456789-+ .hl".contains(byte));
            let Some((conversion, after)) = rest.split_at_checked(options.count() + 2) else {
                break;
            };
            count += u32::from(self.convert(conversion)?);
            rest = after;
        }
        write(rest);
        Ok(count)
    }

    /// Prints one conversion such as `%5.2f`, and says whether it took a value.
    fn convert(&mut self, conversion: &[u8]) -> Checked<bool> {
        let (&letter, options) = conversion.split_last().unwrap_or((&b'%', &[]));
        let is_long = options.contains(&b'l');
        // The host is given values of known types, so the sizes in the format are ours to choose.
        let specification = |size: &[u8]| {
            let options = options.iter().filter(|byte| !b"hl".contains(byte));
            c_string(options.chain(size).chain([&letter]).copied().collect())
        };
        match letter {
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' | b'c' | b'p' => {
                let is_wide = letter == b'p' || (is_long && letter != b'c');
                let size: &[u8] = match options {
                    _ if matches!(letter, b'c' | b'p') => b"",
                    _ if is_long => b"l",
                    [.., b'h', b'h'] => b"hh",
                    [.., b'h'] => b"h",
                    _ => b"",
                };
                let (format, value) = (
                    specification(size),
                    self.value(if is_wide { 8 } else { 4 })?,
                );
                // SAFETY: the format has one conversion, of an integer of the size that is passed.
                unsafe {
                    match is_wide {
                        true => printf(format.as_ptr(), value),
                        false => printf(format.as_ptr(), value as c_int),
                    }
                };
            }
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => {
                let value = f64::from_bits(self.value(8)?);
                // SAFETY: the format has one conversion, of a double.
                unsafe { printf(specification(b"").as_ptr(), value) };
            }
            b's' => {
                let address = self.value(8)?;
                let text = c_string(self.string(address)?);
                // SAFETY: the format has one conversion, of a string.
                unsafe { printf(specification(b"").as_ptr(), text.as_ptr()) };
            }
            _ => {
                write(if letter == b'%' { b"%" } else { conversion });
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn c_string(bytes: Vec<u8>) -> CString {
    CString::new(bytes).unwrap_or_default()
}

fn write(text: &[u8]) {
    // SAFETY: the format has one conversion, of a string.
    unsafe { printf(c"%s".as_ptr(), c_string(text.into()).as_ptr()) };
}
