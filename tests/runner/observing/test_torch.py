"""torch's data loaders and `torchrun` work when observed, and their processes are held to the plan."""

import pytest
from observed import SAY, reads, register

pytestmark = pytest.mark.models

LOADER = """\
import torch
class Rows(torch.utils.data.Dataset):
    def __len__(self): return 2
    def __getitem__(self, index): return int(open(f'rows/{index}.txt').read())
if __name__ == '__main__':
    loader = torch.utils.data.DataLoader(Rows(), num_workers=2, multiprocessing_context=sys.argv[1])
    say(sum(int(batch) for batch in loader))
"""
TORCHRUN = "python -m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port 0"


@pytest.mark.parametrize(
    ("command", "calls"),
    [
        ("python work.py fork", ["3"]),
        ("python work.py spawn", ["3"]),
        (f"{TORCHRUN} work.py fork", ["3", "3"]),
    ],
)
def test_workers_are_stopped_at_a_changed_file_or_given_the_registered_one(lab, command, calls):
    register(lab, command, {"work.py": SAY + LOADER, "rows/0.txt": "1", "rows/1.txt": "2"})
    lab.write("rows/1.txt", "9")
    assert "rows/1.txt is not the file" in lab.run(expect=4).err
    lab.run("--as-registered")
    assert lab.calls == calls
    assert list(reads(lab)["files"]) == ["rows/0.txt", "rows/1.txt", "work.py"]
    assert not {"unobserved", "other_files"} & reads(lab).keys()
