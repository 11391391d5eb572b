"""The scope of a Markdown job that sets none: what lies in its seeds' folders."""

from crawler.job.model import Job
from crawler.model import urls


def confine(job: Job) -> None:
    """Give the job this scope, if it is such a job."""
    has_own_scope = job.scope.include or job.scope.hosts or job.handlers or job.seeds_file
    if job.output.markdown and not has_own_scope:
        job.scope.include = _patterns_under(job.seeds)


def _patterns_under(seeds: list[str]) -> list[str]:
    """For scope.include. There are none if each seed's folder is its whole site."""
    if not any(map(_folder, seeds)):
        return []
    return [pattern for seed in seeds for pattern in patterns_for(seed)]


def patterns_for(seed: str) -> list[str]:
    """The seed's folder, on its site with or without www or TLS."""
    site = urls.origin_of(seed).partition("//")[2].removeprefix("www.")
    folder = _folder(seed)
    return [f"http*{site}{folder}/*", f"http*{site}{folder or '/'}"]


def keeps_to_folders(job: Job) -> bool:
    """Whether this is the job's scope. The folder that a seed moves to then joins it."""
    if not (job.output.markdown and job.scope.include):
        return False
    return job.scope.include == _patterns_under(job.seeds)


def _folder(seed: str) -> str:
    """A seed is a page in its folder. But /docs, alone at the top, is taken for a folder itself."""
    path = urls.target_of(seed).partition("?")[0]
    folder, _, name = path.rpartition("/")
    return path if name and not folder and "." not in name else folder
