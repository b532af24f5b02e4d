//! The messages as bytes: little-endian words, and lists that start with their length.
//!
//! Both ends are built together, so the format has no version.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;

use crate::{Call, Check, Demand, Layout, Reply, Returns, Value};

/// Writes a message to a file.
pub fn store(message: &impl Wire, path: &Path) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    message.put(&mut file)?;
    file.flush()
}

/// Reads a message that [`store`] wrote.
pub fn load<T: Wire>(path: &Path) -> io::Result<T> {
    T::get(&mut BufReader::new(File::open(path)?))
}

/// A message or a part of one.
pub trait Wire: Sized {
    /// Appends `self`.
    fn put(&self, to: &mut dyn Write) -> io::Result<()>;
    /// Reads what `put` wrote.
    fn get(from: &mut dyn Read) -> io::Result<Self>;
}

macro_rules! put {
    ($to:ident: $($part:expr),+) => {{
        $($part.put($to)?;)+
        Ok(())
    }};
}

fn get<T: Wire>(from: &mut dyn Read) -> io::Result<T> {
    T::get(from)
}

fn malformed() -> io::Error {
    io::ErrorKind::InvalidData.into()
}

macro_rules! wire_words {
    ($($word:ty),+) => {$(
        impl Wire for $word {
            fn put(&self, to: &mut dyn Write) -> io::Result<()> {
                to.write_all(&self.to_le_bytes())
            }

            fn get(from: &mut dyn Read) -> io::Result<Self> {
                let mut bytes = [0; size_of::<Self>()];
                from.read_exact(&mut bytes)?;
                Ok(Self::from_le_bytes(bytes))
            }
        }
    )+};
}

wire_words!(u64, i64, usize);

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, to: &mut dyn Write) -> io::Result<()> {
        self.len().put(to)?;
        self.iter().try_for_each(|item| item.put(to))
    }

    fn get(from: &mut dyn Read) -> io::Result<Self> {
        (0..usize::get(from)?).map(|_| get(from)).collect()
    }
}

impl Wire for Value {
    fn put(&self, to: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Scalar(bytes) => put!(to: 0_u64, u64::from_le_bytes(*bytes)),
            Self::Array(layout, bytes) => {
                1_u64.put(to)?;
                layout.put(to)?;
                bytes.len().put(to)?;
                to.write_all(bytes)
            }
        }
    }

    fn get(from: &mut dyn Read) -> io::Result<Self> {
        match u64::get(from)? {
            0 => Ok(Self::Scalar(u64::get(from)?.to_le_bytes())),
            1 => {
                let layout = get(from)?;
                let mut bytes = vec![0; get(from)?];
                from.read_exact(&mut bytes)?;
                Ok(Self::Array(layout, bytes))
            }
            _ => Err(malformed()),
        }
    }
}

impl Wire for Layout {
    fn put(&self, to: &mut dyn Write) -> io::Result<()> {
        put!(to: self.offset, self.sizes, self.strides)
    }

    fn get(from: &mut dyn Read) -> io::Result<Self> {
        Ok(Self {
            offset: get(from)?,
            sizes: get(from)?,
            strides: get(from)?,
        })
    }
}

impl Wire for Returns {
    fn put(&self, to: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Scalar => put!(to: 0_u64),
            Self::Array { rank, element_size } => put!(to: 1_u64, rank, element_size),
        }
    }

    fn get(from: &mut dyn Read) -> io::Result<Self> {
        match u64::get(from)? {
            0 => Ok(Self::Scalar),
            1 => Ok(Self::Array {
                rank: get(from)?,
                element_size: get(from)?,
            }),
            _ => Err(malformed()),
        }
    }
}

impl Wire for Call {
    fn put(&self, to: &mut dyn Write) -> io::Result<()> {
        put!(to: self.arguments, self.returns, Vec::from_iter(self.iteration_budget))
    }

    fn get(from: &mut dyn Read) -> io::Result<Self> {
        Ok(Self {
            arguments: get(from)?,
            returns: get(from)?,
            iteration_budget: Vec::get(from)?.pop(),
        })
    }
}

impl Wire for Demand {
    fn put(&self, to: &mut dyn Write) -> io::Result<()> {
        put!(to: self.site, self.check as u64, self.argument, self.dimension, self.size)
    }

    fn get(from: &mut dyn Read) -> io::Result<Self> {
        Ok(Self {
            site: get(from)?,
            check: Check::from_code(get(from)?).ok_or_else(malformed)?,
            argument: get(from)?,
            dimension: get(from)?,
            size: get(from)?,
        })
    }
}

impl Wire for Reply {
    fn put(&self, to: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Returned { values, iterations } => put!(to: 0_u64, values, iterations),
            Self::Resize(demands) => put!(to: 1_u64, demands),
            Self::Fault { site } => put!(to: 2_u64, site),
            Self::OverBudget => put!(to: 3_u64),
        }
    }

    fn get(from: &mut dyn Read) -> io::Result<Self> {
        match u64::get(from)? {
            0 => Ok(Self::Returned {
                values: get(from)?,
                iterations: get(from)?,
            }),
            1 => Ok(Self::Resize(get(from)?)),
            2 => Ok(Self::Fault { site: get(from)? }),
            3 => Ok(Self::OverBudget),
            _ => Err(malformed()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trip<T: Wire + PartialEq + std::fmt::Debug>(message: T) {
        let mut bytes = Vec::new();
        message.put(&mut bytes).unwrap();
        assert_eq!(T::get(&mut bytes.as_slice()).unwrap(), message);
        assert!(T::get(&mut &bytes[..bytes.len() - 1]).is_err());
    }

    #[test]
    fn messages_survive_and_truncated_ones_do_not() {
        let values = vec![
            Value::Scalar([7; 8]),
            Value::Array(Layout::dense(vec![1, 3]), vec![1, 2, 3]),
        ];
        round_trip(Call {
            arguments: values.clone(),
            returns: vec![
                Returns::Scalar,
                Returns::Array {
                    rank: 2,
                    element_size: 4,
                },
            ],
            iteration_budget: Some(9),
        });
        round_trip(Reply::Returned {
            values,
            iterations: 3,
        });
        let demand = Demand {
            site: 1,
            check: Check::View,
            argument: 2,
            dimension: 3,
            size: 4,
        };
        round_trip(Reply::Resize(vec![demand]));
        round_trip(Reply::Fault { site: 5 });
        round_trip(Reply::OverBudget);
    }
}
