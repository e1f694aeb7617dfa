package dicom

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The figures in these tables are pydicom's. docs/dicom.md says how they are made.

var exactSamples = map[string]struct {
	frames        int
	stored, shown string
}{
	"CT_small.dcm":                     {1, "4395c18c3599", "a7b76b331aa0"},
	"ExplVR_BigEnd.dcm":                {1, "014be708644d", "25d8e4e63072"},
	"MR_small.dcm":                     {1, "7535ddb55eab", "e17c0ebb363d"},
	"MR_small_RLE.dcm":                 {1, "7535ddb55eab", "e17c0ebb363d"},
	"MR_small_bigendian.dcm":           {1, "7535ddb55eab", "e17c0ebb363d"},
	"MR_small_expb.dcm":                {1, "7535ddb55eab", "e17c0ebb363d"},
	"MR_small_implicit.dcm":            {1, "7535ddb55eab", "e17c0ebb363d"},
	"MR_small_padded.dcm":              {1, "7535ddb55eab", "e17c0ebb363d"},
	"SC_rgb_jpeg_gdcm.dcm":             {1, "19c01b22b088", "36de0258708d"},
	"SC_rgb_rle.dcm":                   {1, "19c01b22b088", "36de0258708d"},
	"SC_rgb_rle_16bit.dcm":             {1, "9db8f68c80d3", "36de0258708d"},
	"SC_rgb_rle_16bit_2frame.dcm":      {2, "7a2195519854", "d7e2338dd240"},
	"SC_rgb_rle_2frame.dcm":            {2, "05984b4980f7", "d7e2338dd240"},
	"SC_rgb_rle_32bit.dcm":             {1, "2073d5f5d2c6", "36de0258708d"},
	"SC_rgb_rle_32bit_2frame.dcm":      {2, "833f201f34c9", "d7e2338dd240"},
	"SC_rgb_small_odd.dcm":             {1, "4c7139561b3a", "a186a06b639f"},
	"SC_rgb_small_odd_big_endian.dcm":  {1, "4c7139561b3a", "a186a06b639f"},
	"SC_ybr_full_422_uncompressed.dcm": {1, "ee8427d84977", "9120ab053682"},
	"examples_overlay.dcm":             {1, "c9fe28145b99", "e31ea2251205"},
	"examples_palette.dcm":             {1, "80224eac777b", "6c168741cfbe"},
	"examples_rgb_color.dcm":           {1, "f53965491e2e", "c6032fd130b4"},
	"image_dfl.dcm":                    {1, "019e5686870c", "6e6ca5b7bb23"},
	"liver_1frame.dcm":                 {1, "177a914400db", "c621cee9b6e7"},
	"liver_expb_1frame.dcm":            {1, "177a914400db", "c621cee9b6e7"},
	"rtdose.dcm":                       {15, "8fbf5c501608", "0ba4e7d7b35b"},
	"rtdose_1frame.dcm":                {1, "83d800e17dd9", "cced774d60af"},
	"rtdose_expb.dcm":                  {15, "8fbf5c501608", "0ba4e7d7b35b"},
	"rtdose_expb_1frame.dcm":           {1, "83d800e17dd9", "cced774d60af"},
	"rtdose_rle.dcm":                   {15, "8fbf5c501608", "0ba4e7d7b35b"},
	"rtdose_rle_1frame.dcm":            {1, "83d800e17dd9", "cced774d60af"},
}

var lossySamples = map[string]struct {
	frames    int
	means     [3]float64
	roughness float64
}{
	"SC_jpeg_no_color_transform.dcm":   {1, [3]float64{243.98, 243.98, 243.96}, 0.97},
	"SC_jpeg_no_color_transform_2.dcm": {1, [3]float64{245.50, 245.52, 245.90}, 0.91},
	"SC_rgb_dcmtk_+eb+cr.dcm":          {1, [3]float64{127.75, 127.72, 127.75}, 3.94},
	"SC_rgb_dcmtk_+eb+cy+n1.dcm":       {1, [3]float64{127.51, 127.72, 127.41}, 3.39},
	"SC_rgb_dcmtk_+eb+cy+n2.dcm":       {1, [3]float64{127.72, 127.65, 127.83}, 3.92},
	"SC_rgb_dcmtk_+eb+cy+np.dcm":       {1, [3]float64{127.51, 127.72, 127.41}, 3.39},
	"SC_rgb_dcmtk_+eb+cy+s2.dcm":       {1, [3]float64{127.72, 127.65, 127.83}, 3.92},
	"SC_rgb_dcmtk_+eb+cy+s4.dcm":       {1, [3]float64{127.72, 127.65, 127.83}, 3.92},
	"SC_rgb_jpeg_app14_dcmd.dcm":       {1, [3]float64{245.50, 245.52, 245.90}, 0.91},
	"SC_rgb_jpeg_lossy_gdcm.dcm":       {1, [3]float64{127.53, 127.54, 127.52}, 3.37},
	"SC_rgb_small_odd_jpeg.dcm":        {1, [3]float64{128.67, 129.00, 127.33}, 43.59},
	"examples_ybr_color.dcm":           {30, [3]float64{10.24, 10.56, 10.67}, 6.92},
}

var refusedSamples = map[string]string{
	"693_J2KI.dcm":                  "JPEG 2000",
	"ExplVR_BigEndNoMeta.dcm":       "no image (a radiotherapy",
	"ExplVR_LitEndNoMeta.dcm":       "no image (a radiotherapy",
	"GDCMJ2K_TextGBR.dcm":           "JPEG 2000",
	"JPEG-lossy.dcm":                "12-bit JPEG Extended",
	"JPEG2000.dcm":                  "JPEG 2000",
	"JPEGLSNearLossless_08.dcm":     "JPEG-LS",
	"JPEGLSNearLossless_16.dcm":     "JPEG-LS",
	"JPGExtended.dcm":               "12-bit JPEG Extended",
	"MR_small_jp2klossless.dcm":     "JPEG 2000",
	"MR_small_jpeg_ls_lossless.dcm": "JPEG-LS",
	"SC_rgb_gdcm_KY.dcm":            "JPEG 2000",
	"SC_rgb_jls_lossy_line.dcm":     "JPEG-LS",
	"SC_rgb_jls_lossy_sample.dcm":   "JPEG-LS",
	"examples_jpeg2k.dcm":           "JPEG 2000",
	"reportsi.dcm":                  "no image (a report",
	"rtplan.dcm":                    "no image (a radiotherapy",
	"rtstruct.dcm":                  "no image (a radiotherapy",
	"test-SR.dcm":                   "no image (a report",
	"waveform_ecg.dcm":              "no image (a waveform",
	"LICENSE":                       "not a DICOM file",
}

func TestRealFiles(t *testing.T) {
	const root = "../../../../shared/data/dicom"
	entries, err := os.ReadDir(root)
	if err != nil {
		t.Skip("the real DICOM files are not on this machine")
	}
	equal(t, "files", len(entries), len(exactSamples)+len(lossySamples)+len(refusedSamples))
	for _, entry := range entries {
		name := entry.Name()
		t.Run(name, func(t *testing.T) {
			data, err := os.ReadFile(filepath.Join(root, name))
			if err != nil {
				t.Fatal(err)
			}
			equal(t, "sniffed", Sniff(data[:min(len(data), sniffLength)]), name != "LICENSE")
			if want, ok := refusedSamples[name]; ok {
				err := refused(t, data, want)
				equal(t, "holds no image", errors.Is(err, ErrNoImage), strings.HasPrefix(want, "no image"))
				return
			}
			f := read(t, data)
			if want, ok := lossySamples[name]; ok {
				means, roughness := summarise(shown(t, f, Window{}))
				equal(t, "frames", f.Frames, want.frames)
				near(t, "means", means[:], want.means[:], 0.1)
				near(t, "roughness", []float64{roughness}, []float64{want.roughness}, 0.1)
				return
			}
			want := exactSamples[name]
			equal(t, "frames", f.Frames, want.frames)
			equal(t, "stored", digest(t, stored(t, f)), want.stored)
			equal(t, "shown", digest(t, shown(t, f, Window{})), want.shown)
		})
	}
}

func digest(t *testing.T, values any) string {
	hash := sha256.New()
	if err := binary.Write(hash, binary.LittleEndian, values); err != nil {
		t.Fatal(err)
	}
	return hex.EncodeToString(hash.Sum(nil)[:6])
}

// summarise returns, in 8-bit levels, each channel's mean and the root mean square step between pixels.
func summarise(samples []uint16) (means [3]float64, roughness float64) {
	for i, v := range samples {
		means[i%3] += float64(v) / 257 / float64(len(samples)/3)
		if i >= 3 {
			step := (float64(v) - float64(samples[i-3])) / 257
			roughness += step * step / float64(len(samples)-3)
		}
	}
	return means, math.Sqrt(roughness)
}
