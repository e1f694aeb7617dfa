package data

import (
	"image"
	"io"

	"github.com/bep/imagemeta"
	"github.com/disintegration/imaging"
)

// upright holds, by EXIF orientation, what undoes it.
var upright = map[uint16]func(image.Image) *image.NRGBA{
	2: imaging.FlipH, 3: imaging.Rotate180, 4: imaging.FlipV,
	5: imaging.Transpose, 6: imaging.Rotate270, 7: imaging.Transverse, 8: imaging.Rotate90,
}

var tagged = map[string]imagemeta.ImageFormat{"jpeg": imagemeta.JPEG, "tiff": imagemeta.TIFF, "png": imagemeta.PNG}

// obeyTags applies the EXIF and TIFF tags that the decoders ignore.
func obeyTags(img image.Image, file io.ReadSeeker, format string) image.Image {
	kind, hasTags := tagged[format]
	if !hasTags {
		return img
	}
	tags := map[string]uint16{}
	// Viewers too show an image whose tags are damaged as it is stored.
	_, _ = imagemeta.Decode(imagemeta.Options{R: file, ImageFormat: kind, Sources: imagemeta.EXIF, HandleTag: func(tag imagemeta.TagInfo) error {
		if value, isShort := tag.Value.(uint16); isShort && tag.Namespace == "IFD0" {
			tags[tag.Tag] = value
		}
		return nil
	}})
	// Package tiff takes a fax's zero for white whatever the file says.
	const group3, group4, blackIsZero = 3, 4, 1
	if fax := tags["Compression"] == group3 || tags["Compression"] == group4; format == "tiff" && fax && tags["PhotometricInterpretation"] == blackIsZero {
		img = imaging.Invert(img)
	}
	if turn := upright[tags["Orientation"]]; turn != nil {
		return turn(img)
	}
	return img
}
