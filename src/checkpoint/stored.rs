//! One tensor of a safetensors or PyTorch file, read as f32.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use half::{bf16, f16, slice::HalfFloatSliceExt};
use pytorch_reader::PytorchReader;
use safetensors::tensor::Metadata;

use super::damaged;
use crate::{Error, Result};

enum Place {
    /// At this offset of a safetensors file.
    Offset(u64),
    Pickled(pytorch_reader::Tensor),
}

pub struct Stored {
    file: PathBuf,
    /// As both libraries print it.
    dtype: String,
    pub shape: Vec<usize>,
    place: Place,
}

impl Stored {
    /// PyTorch's tensors can only be read whole.
    pub fn can_read_a_part(&self) -> bool {
        matches!(self.place, Place::Offset(_))
    }

    /// Fills `out` with the elements from `start` on. `name` is for errors.
    pub fn read(&self, name: &str, start: usize, out: &mut [f32]) -> Result<()> {
        let read = |start, out: &mut [u8]| self.read_bytes(start, out).map_err(|error| damaged(&self.file, error));
        match self.dtype.as_str() {
            "F32" => read(4 * start, bytemuck::cast_slice_mut(out))?,
            "F16" | "BF16" => {
                let mut halves = vec![0u16; out.len()];
                read(2 * start, bytemuck::cast_slice_mut(&mut halves))?;
                if self.dtype == "F16" {
                    bytemuck::cast_slice::<_, f16>(&halves).convert_to_f32_slice(out);
                } else {
                    bytemuck::cast_slice::<_, bf16>(&halves).convert_to_f32_slice(out);
                }
            }
            other => return Err(Error::Unsupported(format!("tensor {name} is {other}, not F32, F16 or BF16"))),
        }
        Ok(())
    }

    fn read_bytes(&self, start: usize, out: &mut [u8]) -> io::Result<()> {
        match &self.place {
            Place::Offset(offset) => {
                let mut file = File::open(&self.file)?;
                file.seek(SeekFrom::Start(offset + start as u64))?;
                file.read_exact(out)
            }
            Place::Pickled(tensor) => (&tensor.read()?[start..]).read_exact(out),
        }
    }
}

pub fn list_safetensors(path: &Path) -> io::Result<Vec<(String, Stored)>> {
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
        (name, Stored { file: path.to_owned(), dtype: format!("{:?}", info.dtype), shape: info.shape.clone(), place })
    };
    Ok(header.tensors().into_iter().map(entry).collect())
}

pub fn list_pytorch(path: &Path) -> io::Result<Vec<(String, Stored)>> {
    let reader =
        PytorchReader::new(path).map_err(|error| io::Error::other(format!("it is truncated or damaged: {error}")))?;
    let entry = |(name, tensor): (String, pytorch_reader::Tensor)| {
        let (dtype, shape) = (format!("{:?}", tensor.dtype()), tensor.shape().to_vec());
        (name, Stored { file: path.to_owned(), dtype, shape, place: Place::Pickled(tensor) })
    };
    Ok(reader.into_tensors().into_iter().map(entry).collect())
}
