"""Running jobs as Slurm job arrays, through submitit."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Generator
from typing import Any

import submitit

from noisebound._checks import InputError
from noisebound._files import write_whole
from noisebound.experiments.jobs import Job
from noisebound.experiments.store import Store

ARRAY = 1000  # Slurm's default limit on an array is 1,001 tasks


class Task(submitit.helpers.Checkpointable):
    """submitit requeues this on pre-emption or at its time limit, and the run resumes from its checkpoint."""

    def __call__(self, job: Job, store: Store) -> str | None:
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(store.root / "compiled"))  # shared by the tasks
        return job.attempt(store, wait=True)


def execute(jobs: list[Job], store: Store, tick: Callable[[], Any]) -> Generator[tuple[Job, str | None], None, None]:
    """Submit, then yield each job as it ends. The queue is the judge of that, since `sacct` may be absent."""
    if not shutil.which("sbatch") or not shutil.which("srun"):
        raise InputError("executor 'slurm' needs sbatch and srun: run this on the cluster's login node")
    executor = submitit.AutoExecutor(store.root / "slurm", cluster="slurm", slurm_max_num_timeout=1000)
    on_gpu, large = jobs[0].device.name == "cuda", any(job.large for job in jobs)
    executor.update_parameters(name="noisebound", timeout_min=240, cpus_per_task=4 if large else 1)
    executor.update_parameters(**{"gpus_per_node": 1} if on_gpu else {})
    waiting: dict[str, tuple[Job, submitit.Job]] = {}
    queued, new = _queued() or set(), []
    for job in jobs:  # a repeated command waits for the tasks that the last one left in the queue
        note = store.scratch(job.key, "task")
        if note.exists() and (name := note.read_text()) in queued:
            waiting[name] = job, submitit.SlurmJob(executor.folder, name)
        else:
            new.append(job)
    for start in range(0, len(new), ARRAY):
        batch = new[start : start + ARRAY]
        try:
            tasks = executor.map_array(Task(), [job.packed() for job in batch], [store] * len(batch))
        except submitit.core.utils.FailedJobError as error:
            raise InputError(
                f"sbatch refused the jobs ({' '.join(str(error).split())}): check SBATCH_PARTITION"
            ) from None
        for job, task in zip(batch, tasks, strict=True):
            waiting[task.job_id] = job, task
            write_whole(store.scratch(job.key, "task"), task.job_id.encode())
    pause = 1.0
    while waiting:
        time.sleep(pause := min(30, 1.1 * pause))
        for name in () if (present := _queued()) is None else waiting.keys() - present:
            job, task = waiting.pop(name)
            yield job, _failure(job, task, store)
        tick()


def _queued() -> set[str] | None:
    """This user's pending and running tasks; None while the controller does not answer."""
    listed = subprocess.run(["squeue", "--me", "--array", "--noheader", "--format=%i"], capture_output=True, text=True)
    return set(listed.stdout.split()) if listed.returncode == 0 else None


def _failure(job: Job, task: submitit.Job, store: Store) -> str | None:
    if store.read(job.key):
        return None
    if task.paths.result_pickle.exists():
        status, result = submitit.core.utils.pickle_load(task.paths.result_pickle)
        if status == "success":
            return result
    return f"was cancelled or killed as Slurm job {task.job_id}: see {task.paths.stderr}"
