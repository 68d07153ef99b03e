//! NVRTC's C interface.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::transmute;
use std::ptr::{null, null_mut};

use libloading::Library;

use super::compile::TranslationUnit;
use super::locate::NvrtcInstallation;
use crate::{Error, ErrorKind, Result};

type ProgramHandle = *mut c_void;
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
    nvrtcCreateProgram(*mut ProgramHandle, Text, Text, c_int, *const Text, *const Text);
    nvrtcDestroyProgram(*mut ProgramHandle);
    nvrtcAddNameExpression(ProgramHandle, Text);
    nvrtcCompileProgram(ProgramHandle, c_int, *const Text);
    nvrtcGetLoweredName(ProgramHandle, Text, *mut Text);
    nvrtcGetProgramLogSize(ProgramHandle, *mut usize);
    nvrtcGetProgramLog(ProgramHandle, *mut u8);
    nvrtcGetPTXSize(ProgramHandle, *mut usize);
    nvrtcGetPTX(ProgramHandle, *mut u8);
    nvrtcGetCUBINSize(ProgramHandle, *mut usize);
    nvrtcGetCUBIN(ProgramHandle, *mut u8);
}

impl Nvrtc {
    pub fn load(installation: &'static NvrtcInstallation) -> Result<&'static Self> {
        // SAFETY: the files have NVRTC's names, and are where the user keeps CUDA.
        let load = || unsafe {
            let mut libraries: Vec<_> =
                installation.builtins().filter_map(|file| Library::new(file).ok()).collect();
            libraries.push(Library::new(&installation.library)?);
            Self::bind(libraries)
        };
        let explain = |error: libloading::Error| {
            let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            let message =
                format!("{} cannot be used as NVRTC 11.2 or later: {cause}", installation.library.display());
            Error::new(ErrorKind::Unavailable, message)
        };
        installation.loaded.get_or_init(|| load().map_err(explain)).as_ref().map_err(Error::clone)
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
pub struct NvrtcProgram {
    nvrtc: &'static Nvrtc,
    handle: ProgramHandle,
}

/// The callers have refused every NUL.
fn terminated(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

/// An array of C strings.
struct TextList {
    pointers: Vec<Text>,
    _owned: Vec<CString>,
}

impl TextList {
    fn new<'a>(texts: impl Iterator<Item = &'a String>) -> Self {
        let owned: Vec<_> = texts.map(|text| terminated(text)).collect();
        Self { pointers: owned.iter().map(|text| text.as_ptr()).collect(), _owned: owned }
    }
}

impl NvrtcProgram {
    /// `names` are the C++ expressions whose symbols will be asked for.
    pub fn compile(nvrtc: &'static Nvrtc, unit: &TranslationUnit, names: &[String]) -> Result<Self> {
        let TranslationUnit { name, text, headers, options } = unit;
        let name = terminated(name);
        let text = terminated(text);
        let options = TextList::new(options.iter());
        let texts = TextList::new(headers.iter().map(|(_, text)| text));
        let files = TextList::new(headers.iter().map(|(name, _)| name));
        let mut program = Self { nvrtc, handle: null_mut() };
        // SAFETY: each string ends in NUL and outlives its call, and each list has the length given.
        let status = unsafe {
            let mut status = (nvrtc.nvrtcCreateProgram)(
                &mut program.handle,
                text.as_ptr(),
                name.as_ptr(),
                headers.len() as c_int,
                texts.pointers.as_ptr(),
                files.pointers.as_ptr(),
            );
            for name in names {
                status =
                    status.max((nvrtc.nvrtcAddNameExpression)(program.handle, terminated(name).as_ptr()));
            }
            if status == 0 {
                (nvrtc.nvrtcCompileProgram)(
                    program.handle,
                    options.pointers.len() as c_int,
                    options.pointers.as_ptr(),
                )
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
        size: unsafe extern "C" fn(ProgramHandle, *mut usize) -> c_int,
        get: unsafe extern "C" fn(ProgramHandle, *mut u8) -> c_int,
    ) -> Vec<u8> {
        let mut len = 0;
        // SAFETY: NVRTC refuses a null program, and the bytes have the length that it asks for.
        unsafe {
            size(self.handle, &mut len);
            let mut bytes = vec![0; len];
            if len > 0 {
                get(self.handle, bytes.as_mut_ptr());
            }
            bytes
        }
    }

    pub fn log(&self) -> String {
        let bytes = self.fetch(self.nvrtc.nvrtcGetProgramLogSize, self.nvrtc.nvrtcGetProgramLog);
        String::from_utf8_lossy(&bytes).trim_end_matches(['\0', '\n']).into()
    }

    pub fn ptx(&self) -> Vec<u8> {
        self.fetch(self.nvrtc.nvrtcGetPTXSize, self.nvrtc.nvrtcGetPTX)
    }

    /// It is empty if the architecture was a virtual one.
    pub fn cubin(&self) -> Vec<u8> {
        self.fetch(self.nvrtc.nvrtcGetCUBINSize, self.nvrtc.nvrtcGetCUBIN)
    }

    pub fn symbol(&self, name: &str) -> Vec<u8> {
        let mut symbol = null();
        // SAFETY: NVRTC gives a string that lives as long as the program, or leaves null.
        unsafe {
            (self.nvrtc.nvrtcGetLoweredName)(self.handle, terminated(name).as_ptr(), &mut symbol);
            if symbol.is_null() { vec![] } else { CStr::from_ptr(symbol).to_bytes().into() }
        }
    }
}

impl Drop for NvrtcProgram {
    fn drop(&mut self) {
        // SAFETY: the handle is this program's, or null.
        unsafe { (self.nvrtc.nvrtcDestroyProgram)(&mut self.handle) };
    }
}
