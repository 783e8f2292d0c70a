import subprocess
import sys
from pathlib import Path

SCRIPT = """
import sys
from pathlib import Path
from paleoml.modalities.detection import detect_modality
print(detect_modality(Path("teeth.csv")).name, *{"cv2", "scipy"} & sys.modules.keys())
"""


def test_detecting_a_table_imports_no_other_modality():
    Path("teeth.csv").write_text("CBL,CBW\n4.1,1.8\n")
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split() == ["table"]
