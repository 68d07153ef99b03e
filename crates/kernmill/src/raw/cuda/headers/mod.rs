//! Stand-ins for the headers that come with a host's compiler, since NVRTC has none, and what to say of any
//! other that is missing.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::locate::NvrtcInstallation;
use super::release::Wheel;

/// What nvcc includes before every source.
pub const PRELUDE: &str = "kernmill/prelude.h";

/// A file of this folder.
#[derive(Hash)]
pub struct StandInHeader {
    file: &'static str,
    text: &'static str,
    /// The headers that it stands for, with spaces between them.
    names: &'static str,
}

macro_rules! stand_ins {
    ($($file:literal: $names:literal,)*) => {
        pub const STAND_INS: &[StandInHeader] =
            &[$(StandInHeader { file: $file, text: include_str!($file), names: $names }),*];
    };
}

stand_ins! {
    "prelude.h": "",
    "assert.h": "assert.h cassert",
    "float.h": "float.h cfloat",
    "inttypes.h": "inttypes.h cinttypes",
    "limits.h": "limits.h climits",
    "math.h": "math.h cmath",
    "stddef.h": "stddef.h cstddef stdbool.h cstdbool stdalign.h cstdalign stdarg.h cstdarg iso646.h ciso646 \
        ctype.h cctype errno.h cerrno time.h ctime wchar.h cwchar malloc.h alloca.h initializer_list new \
        version",
    "stdint.h": "stdint.h cstdint",
    "stdio.h": "stdio.h cstdio",
    "stdlib.h": "stdlib.h cstdlib",
    "string.h": "string.h cstring strings.h memory.h",
    "types.h": "sys/types.h",
    "algorithm": "algorithm numeric",
    "array": "array",
    "complex": "complex",
    "functional": "functional",
    "limits": "limits",
    "tuple": "tuple",
    "type_traits": "type_traits",
    "utility": "utility",
    "thrust_complex.h": "thrust/complex.h",
    "cub.cuh": "cub/cub.cuh",
    "host.h": "any atomic bitset charconv chrono condition_variable deque exception filesystem forward_list \
        fstream future iomanip ios iosfwd iostream istream iterator list locale map memory mutex optional \
        ostream queue random regex set sstream stack stdexcept string string_view system_error thread \
        typeinfo unordered_map unordered_set variant vector fenv.h cfenv locale.h clocale setjmp.h csetjmp \
        signal.h csignal conio.h dirent.h dlfcn.h fcntl.h getopt.h libgen.h pthread.h sched.h semaphore.h \
        unistd.h windows.h sys/ioctl.h sys/ipc.h sys/mman.h sys/param.h sys/resource.h sys/shm.h \
        sys/socket.h sys/stat.h sys/syscall.h sys/time.h sys/timeb.h sys/times.h sys/un.h sys/utsname.h \
        sys/wait.h arpa/inet.h netinet/in.h mpi.h omp.h aio.h cpio.h fmtmsg.h fnmatch.h ftw.h glob.h grp.h \
        iconv.h langinfo.h monetary.h mqueue.h ndbm.h netdb.h nl_types.h poll.h pwd.h regex.h search.h \
        spawn.h syslog.h tar.h termios.h threads.h uchar.h cuchar ulimit.h utime.h utmpx.h wctype.h cwctype \
        wordexp.h err.h execinfo.h ifaddrs.h sysexits.h ucontext.h net/if.h netinet/ip.h netinet/tcp.h \
        netinet/udp.h sys/epoll.h sys/errno.h sys/eventfd.h sys/fcntl.h sys/file.h sys/inotify.h sys/msg.h \
        sys/poll.h sys/prctl.h sys/random.h sys/select.h sys/sem.h sys/sendfile.h sys/signal.h sys/statvfs.h \
        sys/sysinfo.h sys/uio.h direct.h winsock2.h ws2tcpip.h cpuid.h emmintrin.h immintrin.h x86intrin.h \
        xmmintrin.h barrier codecvt execution format latch memory_resource semaphore shared_mutex streambuf \
        typeindex valarray GL/freeglut.h GL/gl.h GL/glew.h GL/glu.h GL/glut.h GL/glx.h GLFW/glfw3.h \
        cuda_gl_interop.h cuda_profiler_api.h nvml.h nvToolsExt.h nvtx3/nvToolsExt.h \
        nvtx3/nvToolsExtCudaRt.h thrust/copy.h thrust/count.h thrust/device_ptr.h thrust/device_vector.h \
        thrust/execution_policy.h thrust/extrema.h thrust/fill.h thrust/for_each.h thrust/generate.h \
        thrust/host_vector.h thrust/random.h thrust/reduce.h thrust/scan.h thrust/sequence.h thrust/sort.h \
        thrust/transform.h thrust/transform_reduce.h thrust/unique.h",
    "libraries.h": "cublas.h cublas_v2.h cublasLt.h cudnn.h cufft.h cufftXt.h curand.h cusolverDn.h \
        cusparse.h nccl.h",
}

/// The text of the stand-in for `name`.
pub fn text(name: &str) -> Option<&'static str> {
    STAND_INS.iter().find(|own| own.names.split_whitespace().any(|known| known == name)).map(|own| own.text)
}

/// The stand-ins as files. A header that NVRTC is given in memory would hide every file of its name, as
/// `limits` would hide libcu++'s.
pub struct HeaderFolder(TempDir);

impl HeaderFolder {
    pub fn write() -> std::io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("kernmill-headers").tempdir()?;
        let write = |name: PathBuf, text: &str| {
            let path = folder.path().join(name);
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            std::fs::write(path, text)
        };
        for StandInHeader { file, text, names } in STAND_INS {
            write(Path::new("kernmill").join(file), text)?;
            for name in names.split_whitespace() {
                write(name.into(), &format!("#include <kernmill/{file}>\n"))?;
            }
        }
        Ok(Self(folder))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// The folder is gone by the time that anyone reads the log.
    pub fn unnamed_in(&self, log: &str) -> String {
        log.replace(&self.path().join("").display().to_string(), "")
    }
}

/// The header that the compiler's log says it could not find.
pub fn missing(log: &str) -> Option<&str> {
    log.split_once(" open source file \"")?.1.split('"').next()
}

/// How to get a header that is missing.
pub fn advice(name: &str, installation: &NvrtcInstallation) -> String {
    let starts = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    let of_runtime = [
        "builtin_types.h",
        "channel_descriptor.h",
        "cooperative_groups",
        "cuComplex.h",
        "cuda.h",
        "cuda_awbarrier",
        "cuda_bf16",
        "cuda_device_runtime_api.h",
        "cuda_fp",
        "cuda_pipeline",
        "cuda_runtime",
        "device_atomic_functions.h",
        "device_functions.h",
        "device_launch_parameters.h",
        "device_types.h",
        "driver_",
        "library_types.h",
        "math_constants.h",
        "math_functions.h",
        "mma.h",
        "sm_",
        "surface_types.h",
        "texture_types.h",
        "vector_functions.h",
        "vector_types.h",
    ];
    let wheels: &[_] = match () {
        _ if starts(&["crt/"]) => &[Wheel::Crt],
        _ if starts(&["cuda/", "nv/", "cub/", "thrust/"]) => &[Wheel::Cccl],
        _ if starts(&["curand_"]) => &[Wheel::Curand],
        _ if starts(&of_runtime) => &[Wheel::Runtime, Wheel::Cccl, Wheel::Crt],
        _ => {
            let owner = if starts(&["helper_"]) {
                "is in the `Common` folder of cuda-samples"
            } else {
                "is not one of CUDA's headers"
            };
            return format!(
                "`{name}` {owner}. Name its folder with `include_path`, or with `-I` on the command line, or \
                 give its text with `header`. If only host code needs it, that text can be empty"
            );
        }
    };
    format!(
        "`{name}` is one of CUDA's headers, which are looked for beside {}. Run `{}` for the Python that has \
         that file, or install the whole CUDA toolkit",
        installation.library.display(),
        installation.release.install(wheels)
    )
}
