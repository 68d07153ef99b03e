//! NVRTC's C interface.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::transmute;
use std::ptr::{null, null_mut};

use libloading::Library;

use super::compile::Unit;
use super::locate::Location;
use crate::{Error, ErrorKind, Result};

type Handle = *mut c_void;
type Text = *const c_char;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)*) => {
        #[allow(non_snake_case, reason = "NVRTC's own names")]
        pub struct Nvrtc {
            $($name: unsafe extern "C" fn($($parameter),*) -> c_int,)*
            _libraries: Vec<Library>,
        }

        impl Nvrtc {
            /// # Safety
            /// The last of the libraries is NVRTC.
            unsafe fn bind(libraries: Vec<Library>) -> Result<Self, libloading::Error> {
                let nvrtc = &libraries[libraries.len() - 1];
                // SAFETY: these are the signatures in nvrtc.h.
                unsafe {
                    Ok(Self {
                        $($name: transmute::<*const (), unsafe extern "C" fn($($parameter),*) -> c_int>(
                            *nvrtc.get(stringify!($name))?,
                        ),)*
                        _libraries: libraries,
                    })
                }
            }
        }
    };
}

functions! {
    nvrtcGetNumSupportedArchs(*mut c_int);
    nvrtcGetSupportedArchs(*mut c_int);
    nvrtcCreateProgram(*mut Handle, Text, Text, c_int, *const Text, *const Text);
    nvrtcDestroyProgram(*mut Handle);
    nvrtcAddNameExpression(Handle, Text);
    nvrtcCompileProgram(Handle, c_int, *const Text);
    nvrtcGetLoweredName(Handle, Text, *mut Text);
    nvrtcGetProgramLogSize(Handle, *mut usize);
    nvrtcGetProgramLog(Handle, *mut u8);
    nvrtcGetPTXSize(Handle, *mut usize);
    nvrtcGetPTX(Handle, *mut u8);
    nvrtcGetCUBINSize(Handle, *mut usize);
    nvrtcGetCUBIN(Handle, *mut u8);
}

impl Nvrtc {
    pub fn load(location: &'static Location) -> Result<&'static Self> {
        // SAFETY: the files have NVRTC's names, and are where the user keeps CUDA.
        let load = || unsafe {
            let mut libraries: Vec<_> =
                location.builtins().filter_map(|file| Library::new(file).ok()).collect();
            libraries.push(Library::new(&location.library)?);
            Self::bind(libraries)
        };
        let explain = |error: libloading::Error| {
            let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            let message =
                format!("{} cannot be used as NVRTC 11.2 or later: {cause}", location.library.display());
            Error::new(ErrorKind::Unavailable, message)
        };
        location.loaded.get_or_init(|| load().map_err(explain)).as_ref().map_err(Error::clone)
    }

    /// The compute capabilities that it can compile for, as in `sm_90`.
    pub fn architectures(&self) -> Vec<u32> {
        let mut count = 0;
        // SAFETY: the list has the length that NVRTC asks for.
        unsafe {
            (self.nvrtcGetNumSupportedArchs)(&mut count);
            let mut known = vec![0u32; count as usize];
            (self.nvrtcGetSupportedArchs)(known.as_mut_ptr().cast());
            known
        }
    }
}

/// A source that has compiled.
pub struct Program(&'static Nvrtc, Handle);

/// The callers have refused every NUL.
fn terminated(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

fn list<'a>(texts: impl Iterator<Item = &'a String>) -> (Vec<Text>, Vec<CString>) {
    let owned: Vec<_> = texts.map(|text| terminated(text)).collect();
    (owned.iter().map(|text| text.as_ptr()).collect(), owned)
}

impl Program {
    /// `names` are the C++ expressions whose symbols will be asked for.
    pub fn compile(nvrtc: &'static Nvrtc, unit: &Unit, names: &[String]) -> Result<Self> {
        let Unit { name, text, headers, options } = unit;
        let (name, text, options) = (terminated(name), terminated(text), list(options.iter()));
        let (texts, files) =
            (list(headers.iter().map(|(_, text)| text)), list(headers.iter().map(|(name, _)| name)));
        let mut program = Self(nvrtc, null_mut());
        // SAFETY: each string ends in NUL and outlives its call, and each list has the length given.
        let status = unsafe {
            let mut status = (nvrtc.nvrtcCreateProgram)(
                &mut program.1,
                text.as_ptr(),
                name.as_ptr(),
                headers.len() as c_int,
                texts.0.as_ptr(),
                files.0.as_ptr(),
            );
            for name in names {
                status = status.max((nvrtc.nvrtcAddNameExpression)(program.1, terminated(name).as_ptr()));
            }
            if status == 0 {
                (nvrtc.nvrtcCompileProgram)(program.1, options.0.len() as c_int, options.0.as_ptr())
            } else {
                status
            }
        };
        match program.log() {
            _ if status == 0 => Ok(program),
            log if log.is_empty() => {
                Err(Error::new(ErrorKind::Compile, format!("NVRTC failed with error {status}")))
            }
            log => Err(Error::new(ErrorKind::Compile, log)),
        }
    }

    fn fetch(
        &self,
        size: unsafe extern "C" fn(Handle, *mut usize) -> c_int,
        get: unsafe extern "C" fn(Handle, *mut u8) -> c_int,
    ) -> Vec<u8> {
        let mut len = 0;
        // SAFETY: NVRTC refuses a null program, and the bytes have the length that it asks for.
        unsafe {
            size(self.1, &mut len);
            let mut bytes = vec![0; len];
            if len > 0 {
                get(self.1, bytes.as_mut_ptr());
            }
            bytes
        }
    }

    pub fn log(&self) -> String {
        let bytes = self.fetch(self.0.nvrtcGetProgramLogSize, self.0.nvrtcGetProgramLog);
        String::from_utf8_lossy(&bytes).trim_end_matches(['\0', '\n']).into()
    }

    pub fn ptx(&self) -> Vec<u8> {
        self.fetch(self.0.nvrtcGetPTXSize, self.0.nvrtcGetPTX)
    }

    /// It is empty if the architecture was a virtual one.
    pub fn cubin(&self) -> Vec<u8> {
        self.fetch(self.0.nvrtcGetCUBINSize, self.0.nvrtcGetCUBIN)
    }

    pub fn symbol(&self, name: &str) -> Vec<u8> {
        let mut symbol = null();
        // SAFETY: NVRTC gives a string that lives as long as the program, or leaves null.
        unsafe {
            (self.0.nvrtcGetLoweredName)(self.1, terminated(name).as_ptr(), &mut symbol);
            if symbol.is_null() { vec![] } else { CStr::from_ptr(symbol).to_bytes().into() }
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the handle is this program's, or null.
        unsafe { (self.0.nvrtcDestroyProgram)(&mut self.1) };
    }
}
