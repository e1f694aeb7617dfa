package dicom

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"
)

// ErrNeedsGDCM is wrapped for a sound file that only GDCM can decode, where that is not installed.
var ErrNeedsGDCM = errors.New("GDCM is not installed")

// InstallGDCM is the command that installs it on this system.
func InstallGDCM() string {
	switch runtime.GOOS {
	case "darwin":
		return "brew install gdcm"
	case "windows":
		return "conda install -c conda-forge gdcm"
	}
	return "sudo apt install libgdcm-tools"
}

// A foreign encoding, such as JPEG 2000, is one that is left to GDCM.
type foreign string

func (f foreign) Error() string { return unread(string(f), askForRaw).Error() }

const segmentedPalette foreign = "a segmented palette"

// gdcmPatience is the time allowed for a file, and again for each 16 Mi samples in it.
var gdcmPatience = time.Minute

// decompress runs gdcmconv on a copy of the file, whose header has passed the limits.
func (f foreign) decompress(ctx context.Context, data []byte, l layout) ([]byte, error) {
	program, err := exec.LookPath("gdcmconv")
	if err != nil {
		return nil, fmt.Errorf("a DICOM file with %s, and %w; run `%s`", string(f), ErrNeedsGDCM, InstallGDCM())
	}
	noRoom := func(err error) error {
		return fmt.Errorf("a DICOM file with %s, for which GDCM needs a temporary file (%w); free some space, or set TMPDIR to another folder", string(f), err)
	}
	dir, err := os.MkdirTemp("", "consilium-gdcm-") // only its owner can enter it
	if err != nil {
		return nil, noRoom(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // nothing more can be done
	const in, out = "in.dcm", "out.dcm"
	if err := os.WriteFile(filepath.Join(dir, in), data, 0o600); err != nil {
		return nil, noRoom(err)
	}
	limit := gdcmPatience * time.Duration(1+int64(l.frames)*int64(l.samples())/freeSize)
	timed, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	// Its messages are dropped, since they can quote the header.
	cmd := exec.CommandContext(timed, program, "--raw", in, out)
	cmd.Dir = dir // where a core dump would go
	switch err := cmd.Run(); {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case timed.Err() != nil:
		return nil, fmt.Errorf("a DICOM file with %s, which gdcmconv did not decode in %v; %s", string(f), limit, askForRaw)
	case err != nil:
		return nil, fmt.Errorf("a DICOM file with %s, which gdcmconv could not decode (%w); it may be damaged, so %s", string(f), err, askForRaw)
	}
	raw, err := os.Open(filepath.Join(dir, out))
	if err != nil {
		return nil, noRoom(err)
	}
	defer raw.Close() //nolint:errcheck // only read
	return load(raw)
}
