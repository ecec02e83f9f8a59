import subprocess
import sys


def test_the_presets_can_be_the_first_name_that_a_script_uses():
    subprocess.run([sys.executable, "-c", "import fleetnet; fleetnet.presets.TABLE"], check=True)
