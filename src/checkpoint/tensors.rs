//! The tensors of safetensors and PyTorch files, whole or sharded, read as f32.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use half::{bf16, f16, slice::HalfFloatSliceExt};
use pytorch_reader::PytorchReader;
use safetensors::tensor::Metadata;

use super::{Checkpoint, Config, damaged};
use crate::{Error, Result, graph::WeightSource};

enum Place {
    /// At this offset of a safetensors file.
    Offset(u64),
    Pickled(pytorch_reader::Tensor),
}

struct Entry {
    file: PathBuf,
    /// As both libraries print it.
    dtype: String,
    shape: Vec<usize>,
    place: Place,
}

pub struct Tensors {
    entries: HashMap<String, Entry>,
    /// PyTorch's tensors can only be read whole, so the latest is kept for its other pieces.
    latest: Mutex<(String, Arc<Vec<u8>>)>,
}

impl Tensors {
    pub fn open(checkpoint: &Checkpoint) -> Result<Self> {
        let kinds =
            ["model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json"];
        let (kind, path) = checkpoint.first_of(&kinds)?;
        let files = if kind.ends_with(".json") { shards(checkpoint, &path)? } else { vec![path] };
        let mut entries = HashMap::new();
        for file in &files {
            let listed = if kind.starts_with("model.") { list_safetensors(file) } else { list_pytorch(file) };
            entries.extend(listed.map_err(|error| damaged(file, error))?);
        }
        Ok(Self { entries, latest: Mutex::default() })
    }

    pub fn has(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    fn entry(&self, name: &str) -> Result<&Entry> {
        self.entries.get(name).ok_or_else(|| Error::Checkpoint(format!("tensor {name} is missing from the checkpoint")))
    }

    /// Checks that a tensor is there, with this shape but for leading ones.
    pub fn expect(&self, name: &str, shape: &[usize]) -> Result<()> {
        let found = &self.entry(name)?.shape;
        if found.iter().skip_while(|&&size| size == 1).eq(shape.iter().skip_while(|&&size| size == 1)) {
            return Ok(());
        }
        Err(Error::Checkpoint(format!("tensor {name} has shape {found:?}, but the configuration implies {shape:?}")))
    }

    pub fn read_all(&self, name: &str) -> Result<Vec<f32>> {
        let mut values = vec![0.0; self.entry(name)?.shape.iter().product()];
        self.read(name, 0, &mut values)?;
        Ok(values)
    }

    /// The tensor to load for `own`, which may be tied to `shared`. Files store a tied pair under
    /// either name or under both, and it should be loaded once.
    pub fn untie(&self, own: &str, shared: &str) -> Result<String> {
        let distinct = self.has(own) && (!self.has(shared) || self.read_all(own)? != self.read_all(shared)?);
        Ok(if distinct { own } else { shared }.to_owned())
    }

    fn read_bytes(&self, name: &str, entry: &Entry, start: usize, out: &mut [u8]) -> io::Result<()> {
        match &entry.place {
            Place::Offset(offset) => {
                let mut file = File::open(&entry.file)?;
                file.seek(SeekFrom::Start(offset + start as u64))?;
                file.read_exact(out)
            }
            Place::Pickled(tensor) => {
                let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
                if latest.0 != name {
                    *latest = (name.to_owned(), Arc::new(tensor.read()?));
                }
                let bytes = Arc::clone(&latest.1);
                drop(latest);
                out.copy_from_slice(&bytes[start..][..out.len()]);
                Ok(())
            }
        }
    }
}

impl WeightSource for Tensors {
    fn read(&self, name: &str, start: usize, out: &mut [f32]) -> Result<()> {
        let entry = self.entry(name)?;
        let read = |start, out: &mut [u8]| {
            self.read_bytes(name, entry, start, out).map_err(|error| damaged(&entry.file, error))
        };
        match entry.dtype.as_str() {
            "F32" => read(4 * start, bytemuck::cast_slice_mut(out))?,
            "F16" | "BF16" => {
                let mut halves = vec![0u16; out.len()];
                read(2 * start, bytemuck::cast_slice_mut(&mut halves))?;
                if entry.dtype == "F16" {
                    bytemuck::cast_slice::<_, f16>(&halves).convert_to_f32_slice(out);
                } else {
                    bytemuck::cast_slice::<_, bf16>(&halves).convert_to_f32_slice(out);
                }
            }
            other => return Err(Error::Unsupported(format!("tensor {name} is {other}, not F32, F16 or BF16"))),
        }
        Ok(())
    }
}

fn shards(checkpoint: &Checkpoint, index: &Path) -> Result<Vec<PathBuf>> {
    let files: HashMap<String, String> = Config::read(index)?.require("weight_map")?;
    let fetch = |file: String| {
        if Path::new(&file).file_name().is_none_or(|name| *name != *file) {
            return Err(damaged(index, format!("the shard {file} lies outside the checkpoint")));
        }
        checkpoint.require(&file)
    };
    files.into_values().collect::<BTreeSet<_>>().into_iter().map(fetch).collect()
}

fn list_safetensors(path: &Path) -> io::Result<Vec<(String, Entry)>> {
    let truncated = || io::Error::other("the file is truncated, or is not a safetensors file");
    let mut file = File::open(path)?;
    let size = file.metadata()?.len();
    let mut header_size = [0; 8];
    file.read_exact(&mut header_size).map_err(|_| truncated())?;
    let data_start =
        u64::from_le_bytes(header_size).checked_add(8).filter(|&start| start <= size).ok_or_else(truncated)?;
    let header: Metadata = serde_json::from_reader(io::BufReader::new(file.take(data_start - 8)))?;
    if size - data_start < header.data_len() as u64 {
        return Err(truncated());
    }
    let entry = |(name, info): (String, &safetensors::tensor::TensorInfo)| {
        let place = Place::Offset(data_start + info.data_offsets.0 as u64);
        (name, Entry { file: path.to_owned(), dtype: format!("{:?}", info.dtype), shape: info.shape.clone(), place })
    };
    Ok(header.tensors().into_iter().map(entry).collect())
}

fn list_pytorch(path: &Path) -> io::Result<Vec<(String, Entry)>> {
    let reader =
        PytorchReader::new(path).map_err(|error| io::Error::other(format!("it is truncated or damaged: {error}")))?;
    let entry = |(name, tensor): (String, pytorch_reader::Tensor)| {
        let (dtype, shape) = (format!("{:?}", tensor.dtype()), tensor.shape().to_vec());
        (name, Entry { file: path.to_owned(), dtype, shape, place: Place::Pickled(tensor) })
    };
    Ok(reader.into_tensors().into_iter().map(entry).collect())
}
