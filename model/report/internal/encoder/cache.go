package encoder

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"os"
	"path/filepath"
)

// cacheFormat must rise with any change to a file's layout or to the features. A file holds one image's:
// the format, the values, and a CRC-32 of both, each in four little-endian bytes.
const cacheFormat = 1

// path names a file by the encoder and by the pixels after windowing and CLAHE. It is empty with no folder.
func (e *Encoder) path(folder string, image []float32) string {
	if folder == "" {
		return ""
	}
	digest := sha256.New()
	digest.Write(e.key)
	hashFloats(digest, image)
	name := hex.EncodeToString(digest.Sum(nil))
	return filepath.Join(folder, name[:2], name[2:]+".features")
}

// readFeatures returns nil for a file that is missing, damaged, or still being written.
func readFeatures(path string, count int) []float32 {
	raw, err := os.ReadFile(path)
	end := 4 + 4*count
	if err != nil || len(raw) != end+4 || binary.LittleEndian.Uint32(raw) != cacheFormat ||
		binary.LittleEndian.Uint32(raw[end:]) != crc32.ChecksumIEEE(raw[:end]) {
		return nil
	}
	values := make([]float32, count)
	_, _ = binary.Decode(raw[4:], binary.LittleEndian, values) // the length is right
	return values
}

func writeFeatures(path string, values []float32) error {
	if path == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	raw, _ := binary.Append(binary.LittleEndian.AppendUint32(nil, cacheFormat), binary.LittleEndian, values) // floats cannot fail
	return os.WriteFile(path, binary.LittleEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw)), 0o600)
}
