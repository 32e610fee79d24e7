# The manifest for Raspberry Pi Imager. With rpi-preseed, Imager leaves its settings in one TOML file.
{
  imager: {
    devices: [
      {name: "Raspberry Pi 4", description: "Model B and 400", tags: ["pi4-64bit"]},
      {name: "Raspberry Pi 3", description: "Models A+, B and B+, and Zero 2 W", tags: ["pi3-64bit"]}
    ] | map(. + {matching_type: "inclusive"})
  },
  os_list: [{
    name: "peaclaw \($version)",
    description: "A personal AI assistant in your Telegram",
    icon: "",
    url: $url,
    release_date: $date,
    extract_size: $size,
    extract_sha256: $hash,
    image_download_size: $packed_size,
    image_download_sha256: $packed_hash,
    devices: ["pi4-64bit", "pi3-64bit"],
    init_format: "rpi-preseed"
  }]
}
