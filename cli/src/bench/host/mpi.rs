//! Finds the installed MPIs, and builds the program with each.

use std::{
    collections::HashSet,
    env, fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::run::mpi::Mpi;

pub const HOW_TO_INSTALL: &str =
    "put an MPI's mpiexec and mpicc on PATH, or run `scripts/install mpi` in Verve's checkout";

const SOURCE: &str = include_str!("program.c");
const FAMILIES: [&str; 2] = ["Open MPI", "MPICH"];
/// Debian installs its MPIs side by side under these suffixes.
const SUFFIXES: [&str; 3] = [".openmpi", ".mpich", ""];

/// One MPI, with the program built for it.
pub struct Installation {
    /// Such as `Open MPI 5.0.7`.
    pub name: String,
    /// Whether it can load Verve's provider.
    pub has_libfabric: bool,
    mpiexec: PathBuf,
    program: PathBuf,
}

/// The usable MPIs, with their programs in `folder`, and a line for each thing that is missing.
pub fn find(folder: &Path) -> (Vec<Installation>, Vec<String>) {
    let (mut found, mut missing) = (Vec::<Installation>::new(), Vec::new());
    let mut seen = HashSet::new();
    for (mpiexec, mpicc) in candidates() {
        if !mpiexec.canonicalize().is_ok_and(|real| seen.insert(real)) {
            continue;
        }
        let program = folder.join(format!("program-{}", seen.len()));
        match Installation::build(&mpiexec, &mpicc, program) {
            Ok(mpi) if found.iter().any(|other| other.name == mpi.name) => {}
            Ok(mpi) => found.push(mpi),
            Err(error) => missing.push(format!("cannot use `{}`: {error:#}", mpiexec.display())),
        }
    }
    for family in FAMILIES {
        if !found.iter().any(|mpi| mpi.name.starts_with(family)) {
            missing.push(format!("{family} was not found"));
        }
    }
    let unable = found.iter().filter(|mpi| !mpi.has_libfabric);
    missing.extend(unable.map(|mpi| format!("{} has no libfabric to carry Verve", mpi.name)));
    (found, missing)
}

/// Where an `mpiexec` and its `mpicc` may be.
fn candidates() -> impl Iterator<Item = (PathBuf, PathBuf)> {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut folders: Vec<_> = env::split_paths(&path).collect();
    folders.extend(tools().iter().flat_map(|at| [at.join("openmpi/bin"), at.join("mpich/bin")]));
    folders.into_iter().flat_map(|folder| {
        SUFFIXES
            .map(|end| (folder.join(format!("mpiexec{end}")), folder.join(format!("mpicc{end}"))))
    })
}

/// The folder that `scripts/install` fills.
fn tools() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    variable("VERVE_TOOLS").or_else(|| Some(cache?.join("verve")))
}

impl Installation {
    fn build(mpiexec: &Path, mpicc: &Path, program: PathBuf) -> Result<Installation> {
        let mpi = Mpi::of_launcher(mpiexec)?;
        let source = program.with_extension("c");
        fs::write(&source, SOURCE)?;
        let mut compiler = Command::new(mpicc);
        // conda's wrappers name a compiler that they do not bring, and libraries off the usual path.
        compiler.env("OMPI_CC", "cc").env("MPICH_CC", "cc");
        compiler.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(mpicc.with_file_name("../lib"));
        output_of(compiler.arg("-O2").arg("-o").arg(&program).arg(source))?;
        Ok(Installation {
            name: name_in(&output_of(Command::new(&program).arg("--version"))?),
            has_libfabric: mpi.lack_of_libfabric().is_none(),
            mpiexec: mpiexec.to_owned(),
            program,
        })
    }

    /// The command that starts two ranks, which report to `socket`.
    pub fn command(&self, through_verve: bool, socket: &Path) -> io::Result<Command> {
        let mut command;
        if through_verve {
            command = Command::new(env::current_exe()?);
            command.args(["run", "--mpiexec"]).arg(&self.mpiexec);
        } else {
            command = Command::new(&self.mpiexec);
            command.env("OMPI_ALLOW_RUN_AS_ROOT", "1").env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
        }
        command.args(["-n", "2"]).arg(&self.program).arg(socket);
        Ok(command)
    }
}

fn output_of(command: &mut Command) -> Result<String> {
    let tool = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run `{tool}`"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{tool}` failed: {}", complaint.trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The short name in what `MPI_Get_library_version` gives.
fn name_in(version: &str) -> String {
    let start = version.split([',', '\n']).next().unwrap_or_default();
    let words = start.split_whitespace().filter(|&word| word != "Version:");
    words.map(|word| word.trim_start_matches('v')).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::name_in;

    #[test]
    fn an_mpi_is_named_by_its_family_and_version() {
        assert_eq!(name_in("Open MPI v4.1.4, package: Debian OpenMPI"), "Open MPI 4.1.4");
        assert_eq!(name_in("MPICH Version:\t 5.0.2\nMPICH Release date: Fri"), "MPICH 5.0.2");
    }
}
