# Chooses a slot and starts its kernel. The other half of this is src/appliance/slots.rs.
# An ordinary start writes nothing. Addresses are relative, since RAM does not start at 0 everywhere.
setexpr sector ${scriptaddr} + 0x100000
setexpr kernel ${scriptaddr} + 0x1c00000
setexpr initrd ${scriptaddr} + 0x7c00000
setexpr kernel_comp_addr_r ${scriptaddr} + 0x9c00000
setenv kernel_comp_size 0x2000000
${devtype} dev ${devnum}

# The kept slot is recorded twice, with checksums. The copy at 1 MiB wins if it is whole.
setenv slot a
${devtype} read ${sector} 0x1000 1 && env import -c ${sector} 0x200 slot
${devtype} read ${sector} 0x800 1 && env import -c ${sector} 0x200 slot

# A request for a trial is erased before it is obeyed, so any reset returns to the kept slot.
setenv try
setenv trial
${devtype} read ${sector} 0x1800 1
if itest.l *${sector} != 0; then
    env import -c ${sector} 0x200 try
fi
if test -n "${try}"; then
    mw.b ${sector} 0 0x200
    if ${devtype} write ${sector} 0x1800 1; then
        setenv slot ${try}
        setenv trial peaclaw.trial
    fi
fi

setenv extra_args
if test -e ${devtype} ${devnum}:1 kernel-args.txt; then
    load ${devtype} ${devnum}:1 ${sector} kernel-args.txt && env import -t -r ${sector} ${filesize} extra_args
fi
setenv bootargs "peaclaw.slot=${slot} ${trial} panic=3 oops=panic net.ifnames=0 quiet ${extra_args}"

setenv partition 2
test ${slot} = b && setenv partition 3
echo "peaclaw: starting slot ${slot} ${trial}"
if load ${devtype} ${devnum}:${partition} ${kernel} Image.gz && load ${devtype} ${devnum}:${partition} ${initrd} initrd; then
    booti ${kernel} ${initrd}:${filesize} ${fdt_addr}
fi
reset
