//! PyTorch's `.pt` format: a zip archive with a pickle that describes tensors, and their storages.

use std::collections::{HashSet, VecDeque};

use super::archive::Archive;
use super::bytes::Origin;
use super::pickle::{Id, Node, Pickle};
use super::tensor::{Entry, Kind, Loaded, Tensor};
use crate::{Element, Result};

/// Containers nested deeper than this are not searched.
const DEEPEST: usize = 8;

struct Reader<'a> {
    pickle: Pickle,
    archive: &'a Archive,
    origin: &'a Origin,
    /// The archive's top folder, with its slash.
    folder: &'a str,
    swap_bytes: bool,
}

/// The tensors and flat lists in the file, named by the keys that lead to them, as in `layers.0`.
pub(super) fn entries(archive: &Archive, folder: &str, origin: &Origin) -> Result<Vec<Entry>> {
    let read = |name: &str| {
        archive.member(&format!("{folder}{name}")).map(|member| member.bytes.bytes()[member.range].to_vec())
    };
    let pickle = Pickle::parse(&read("data.pkl")?).map_err(|cause| origin.fault(cause))?;
    let swap_bytes = read("byteorder").is_ok_and(|order| order == b"big") != cfg!(target_endian = "big");
    let reader = Reader { pickle, archive, origin, folder, swap_bytes };

    let (mut entries, mut visited) = (Vec::new(), HashSet::new());
    let mut waiting = VecDeque::from([(String::new(), reader.pickle.root, 0)]);
    while let Some((name, id, depth)) = waiting.pop_front() {
        let child = |key: String, id: Id| (if name.is_empty() { key } else { format!("{name}.{key}") }, id, depth + 1);
        if let Some(entry) = reader.tensor(&name, id).or_else(|| reader.list(&name, id)) {
            entries.push(entry);
        } else if depth < DEEPEST && visited.insert(id) {
            match &reader.pickle.nodes[id] {
                Node::Sequence(items) => {
                    waiting.extend(items.iter().enumerate().map(|(index, &id)| child(index.to_string(), id)))
                }
                Node::Dictionary(items) => waiting.extend(
                    items.as_chunks::<2>().0.iter().filter_map(|pair| Some(child(reader.scalar(pair[0])?, pair[1]))),
                ),
                _ => {}
            }
        }
    }
    if entries.is_empty() {
        return Err(
            origin.fault("holds no plain tensor; pickled objects are never run, so save a tensor or a dict of tensors")
        );
    }
    Ok(entries)
}

impl Reader<'_> {
    fn scalar(&self, id: Id) -> Option<String> {
        match &self.pickle.nodes[id] {
            Node::Text(text) | Node::Global(text) => Some(text.clone()),
            Node::Integer(number) => Some(number.to_string()),
            Node::Float(number) => Some(number.to_string()),
            _ => None,
        }
    }

    fn items(&self, id: Id) -> Option<&[Id]> {
        if let Node::Sequence(items) = &self.pickle.nodes[id] { Some(items) } else { None }
    }

    fn size(&self, id: Id) -> Option<usize> {
        if let Node::Integer(number) = self.pickle.nodes[id] { number.try_into().ok() } else { None }
    }

    fn sizes(&self, id: Id) -> Option<Vec<usize>> {
        self.items(id)?.iter().map(|&id| self.size(id)).collect()
    }

    /// The arguments of a call to this function of `torch._utils`.
    fn call(&self, id: Id, name: &str) -> Option<&[Id]> {
        let Node::Call { function, arguments } = self.pickle.nodes[id] else { return None };
        self.items(arguments).filter(|_| {
            self.scalar(function).is_some_and(|function| function.strip_prefix("torch._utils.") == Some(name))
        })
    }

    /// Labels and names are often saved as plain lists.
    fn list(&self, name: &str, id: Id) -> Option<Entry> {
        let texts: Vec<String> = self
            .items(id)
            .filter(|items| !items.is_empty())?
            .iter()
            .map(|&id| self.scalar(id))
            .collect::<Option<_>>()?;
        Some(Entry {
            name: name.into(),
            shape: vec![texts.len()],
            kind: Kind::Text,
            load: Box::new(move || Ok(Loaded::Texts(texts.clone()))),
        })
    }

    fn tensor(&self, name: &str, id: Id) -> Option<Entry> {
        let id = self.call(id, "_rebuild_parameter").and_then(|arguments| arguments.first().copied()).unwrap_or(id);
        let &[storage, offset, shape, strides, ..] = self.call(id, "_rebuild_tensor_v2")? else { return None };
        let Node::Persistent(storage) = self.pickle.nodes[storage] else { return None };
        let &[_, class, key, ..] = self.items(storage)? else { return None };
        let (kind, shape, file) =
            (kind(&self.scalar(class)?), self.sizes(shape)?, format!("{}data/{}", self.folder, self.scalar(key)?));
        let strides: Vec<usize> =
            self.sizes(strides)?.iter().map(|stride| stride.saturating_mul(kind.size())).collect();
        let skipped = self.size(offset).filter(|_| strides.len() == shape.len())?.saturating_mul(kind.size());
        let (archive, origin, swap_bytes, described) =
            (self.archive.clone(), self.origin.clone(), self.swap_bytes, (kind.clone(), shape.clone()));
        let load = move || {
            let (member, (kind, shape)) = (archive.member(&file)?, described.clone());
            let offset = member.range.start.saturating_add(skipped);
            let tensor = Tensor { storage: member.bytes, kind, swap_bytes, offset, shape, strides: strides.clone() };
            tensor.checked(member.range.end.saturating_sub(offset), &origin)
        };
        Some(Entry { name: name.into(), shape, kind, load: Box::new(load) })
    }
}

fn kind(class: &str) -> Kind {
    let signed = |size| Kind::Integer { size, is_signed: true };
    match class.trim_start_matches("torch.").trim_end_matches("Storage") {
        "Half" => Kind::Float(Element::F16),
        "BFloat16" => Kind::Float(Element::Bf16),
        "Float" => Kind::Float(Element::F32),
        "Double" => Kind::Float(Element::F64),
        "Long" => signed(8),
        "Int" => signed(4),
        "Short" => signed(2),
        "Char" => signed(1),
        "Byte" | "Bool" => Kind::Integer { size: 1, is_signed: false },
        _ => Kind::Unsupported(class.into()),
    }
}
