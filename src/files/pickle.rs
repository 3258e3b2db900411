//! Reads the structure of a pickle. Calls are only recorded, so nothing in the file is ever run.

/// An index into [`Pickle::nodes`]. Objects refer to each other by these, so that cycles and deep
/// nesting cost nothing to build or drop.
pub(super) type Id = usize;

#[derive(Debug)]
pub(super) enum Node {
    /// None, bytes, and whatever else is of no use here.
    Other,
    Integer(i64),
    Float(f64),
    Text(String),
    /// A class or function, as `module.name`.
    Global(String),
    /// A list or a tuple.
    Sequence(Vec<Id>),
    /// Keys and values in turn.
    Dictionary(Vec<Id>),
    Call {
        function: Id,
        arguments: Id,
    },
    Persistent(Id),
}

#[derive(Default)]
pub(super) struct Pickle {
    pub nodes: Vec<Node>,
    pub root: Id,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: std::collections::HashMap<u64, Id>,
}

fn take<'a>(input: &mut &'a [u8], count: u64) -> Option<&'a [u8]> {
    input.split_off(..usize::try_from(count).ok()?)
}

fn unsigned(input: &mut &[u8], size: u64) -> Option<u64> {
    Some(take(input, size)?.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)))
}

fn signed(input: &mut &[u8], size: u64) -> Option<i64> {
    let unused = 64 - 8 * size.clamp(1, 8);
    Some((unsigned(input, size)? << unused) as i64 >> unused)
}

/// Bytes after their count, which itself takes `size` bytes.
fn counted<'a>(input: &mut &'a [u8], size: u64) -> Option<&'a [u8]> {
    let count = unsigned(input, size)?;
    take(input, count)
}

fn line(input: &mut &[u8]) -> Option<String> {
    let bytes = take(input, memchr::memchr(b'\n', input)? as u64 + 1)?;
    Some(String::from_utf8_lossy(bytes).trim_end().into())
}

impl Pickle {
    /// Protocols 2 to 5.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let (mut pickle, mut input) = (Self::default(), bytes);
        loop {
            let at = bytes.len() - input.len();
            let code = *input.split_off_first().ok_or("its pickle ends early")?;
            if code == b'.' {
                pickle.root = pickle.stack.pop().ok_or("its pickle is empty")?;
                return Ok(pickle);
            }
            pickle
                .step(code, &mut input)
                .ok_or_else(|| format!("its pickle cannot be read at byte {at} (opcode {code:#04x})"))?;
        }
    }

    fn pop_many(&mut self, count: usize) -> Option<Vec<Id>> {
        Some(self.stack.split_off(self.stack.len().checked_sub(count)?))
    }

    fn pop_marked(&mut self) -> Option<Vec<Id>> {
        let count = self.stack.len().checked_sub(self.marks.pop()?)?;
        self.pop_many(count)
    }

    /// Adds items to the collection on top. An object that takes keys, such as an OrderedDict, is a dictionary.
    fn extend(&mut self, items: Vec<Id>, has_keys: bool) -> Option<()> {
        match &mut self.nodes[*self.stack.last()?] {
            Node::Sequence(held) | Node::Dictionary(held) => held.extend(items),
            other => *other = if has_keys { Node::Dictionary(items) } else { Node::Sequence(items) },
        }
        Some(())
    }

    fn remember(&mut self, key: u64) -> Option<()> {
        self.memo.insert(key, *self.stack.last()?);
        Some(())
    }

    fn step(&mut self, code: u8, input: &mut &[u8]) -> Option<()> {
        let text = |bytes: &[u8]| Node::Text(String::from_utf8_lossy(bytes).into());
        let node = match code {
            0x80 => return take(input, 1).map(drop), // PROTO
            0x95 => return take(input, 8).map(drop), // FRAME
            b'(' => {
                self.marks.push(self.stack.len());
                return Some(());
            }
            b'q' => return self.remember(unsigned(input, 1)?),
            b'r' => return self.remember(unsigned(input, 4)?),
            0x94 => return self.remember(self.memo.len() as u64),
            b'h' | b'j' => {
                self.stack.push(*self.memo.get(&unsigned(input, if code == b'h' { 1 } else { 4 })?)?);
                return Some(());
            }
            b'a' => return self.pop_many(1).and_then(|items| self.extend(items, false)),
            b's' => return self.pop_many(2).and_then(|items| self.extend(items, true)),
            b'e' | b'u' | 0x90 => return self.pop_marked().and_then(|items| self.extend(items, code == b'u')),
            b'b' | b'0' => return self.stack.pop().map(drop), // BUILD, POP
            b'N' => Node::Other,
            0x88 | 0x89 => Node::Integer((code == 0x88).into()),
            b'K' => Node::Integer(unsigned(input, 1)? as i64),
            b'M' => Node::Integer(unsigned(input, 2)? as i64),
            b'J' => Node::Integer(signed(input, 4)?),
            0x8a => Node::Integer(unsigned(input, 1).and_then(|size| signed(input, size))?),
            b'G' => Node::Float(f64::from_bits(unsigned(input, 8)?.swap_bytes())),
            0x8c | b'U' => text(counted(input, 1)?),
            b'X' | b'T' => text(counted(input, 4)?),
            b'C' => counted(input, 1).map(|_| Node::Other)?,
            b'B' => counted(input, 4).map(|_| Node::Other)?,
            0x8d | 0x8e | 0x96 => counted(input, 8).map(|_| Node::Other)?,
            b')' | b']' | 0x8f => Node::Sequence(Vec::new()),
            b'}' => Node::Dictionary(Vec::new()),
            0x85..=0x87 => Node::Sequence(self.pop_many(usize::from(code - 0x84))?),
            b't' | b'l' | 0x91 => Node::Sequence(self.pop_marked()?),
            b'c' => Node::Global(format!("{}.{}", line(input)?, line(input)?)),
            0x93 => match self.pop_many(2)?.iter().map(|&id| &self.nodes[id]).collect::<Vec<_>>()[..] {
                [Node::Text(module), Node::Text(name)] => Node::Global(format!("{module}.{name}")),
                _ => return None,
            },
            b'R' | 0x81 => self.pop_many(2).map(|ids| Node::Call { function: ids[0], arguments: ids[1] })?,
            b'Q' => Node::Persistent(self.stack.pop()?),
            _ => return None,
        };
        self.stack.push(self.nodes.len());
        self.nodes.push(node);
        Some(())
    }
}
