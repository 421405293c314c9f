#include "binary/unwind/unwind_rules.h"

#include <dwarf.h>
#include <sys/param.h>

static const struct unwind_value undefined = {.base = UNWIND_UNDEFINED};

static struct unwind_value make_register_value(const struct abi *abi, uint64_t number, int64_t offset)
{
    if (number >= abi->register_count || offset != (int32_t)offset)
        return undefined;
    unsigned base = UNWIND_DWARF_REGISTER_0 + number;
    if (number == abi->stack_pointer)
        base = UNWIND_STACK_POINTER;
    else if (number == abi->frame_pointer)
        base = UNWIND_FRAME_POINTER;
    else if (number == abi->auxiliary)
        base = UNWIND_AUXILIARY;
    return (struct unwind_value){.offset = offset, .base = base};
}

static struct unwind_value add_constant(struct unwind_value value, int64_t amount)
{
    if (amount != (value.load ? (int16_t)amount : (int32_t)amount) || (value.load ? value.addend : 0))
        return undefined;
    if (value.load)
        value.addend = amount;
    else if (__builtin_add_overflow(value.offset, amount, &value.offset))
        return undefined;
    return value;
}

static struct unwind_value dereference_value(struct unwind_value value)
{
    if (value.load || value.base == UNWIND_UNDEFINED)
        return undefined;
    value.load = 1;
    return value;
}

/* Converts a DWARF expression. Supports a register plus an offset with at most one load, which covers real CFI. */
static struct unwind_value convert_expression(const struct abi *abi, const Dwarf_Op *operations, size_t count)
{
    struct unwind_value value = undefined;
    for (size_t i = 0; i < count; i++) {
        const Dwarf_Op *operation = &operations[i];
        if (operation->atom >= DW_OP_breg0 && operation->atom <= DW_OP_breg31)
            value = make_register_value(abi, operation->atom - DW_OP_breg0, operation->number);
        else if (operation->atom == DW_OP_bregx)
            value = make_register_value(abi, operation->number, operation->number2);
        else if (operation->atom == DW_OP_call_frame_cfa)
            value = (struct unwind_value){.base = UNWIND_CFA};
        else if (operation->atom == DW_OP_plus_uconst)
            value = add_constant(value, operation->number);
        else if (operation->atom == DW_OP_deref)
            value = dereference_value(value);
        else
            return undefined;
    }
    return value.base == UNWIND_UNDEFINED ? undefined : value;
}

/* Returns the caller's value of register `number`. Without a rule the value is unchanged, as the ABI specifies for
 * the tracked registers. Sets `declared_undefined` if the rule is DW_CFA_undefined. */
static struct unwind_value get_caller_register(const struct abi *abi, Dwarf_Frame *frame, unsigned number,
                                               bool *declared_undefined)
{
    Dwarf_Op buffer[3], *operations;
    size_t count;
    *declared_undefined = false;
    if (dwarf_frame_register(frame, number, buffer, &operations, &count))
        return undefined;
    /* libdw gives no operations both for "undefined" and, with a null pointer, for "same value". */
    *declared_undefined = count == 0 && operations;
    if (count == 0)
        return make_register_value(abi, number, 0);
    if (operations[0].atom == DW_OP_regx)
        return make_register_value(abi, operations[0].number, 0);
    if (operations[count - 1].atom == DW_OP_stack_value)
        return convert_expression(abi, operations, count - 1);
    return dereference_value(convert_expression(abi, operations, count));
}

/* Ignores DW_CFA_AARCH64_negate_ra_state: the unwinder strips pointer authentication bits from every return address. */
uint64_t unwind_rule_read_cfi(const struct abi *abi, Dwarf_CFI *cfi, uint64_t address, uint64_t end,
                              struct unwind_rule *rule)
{
    *rule = (struct unwind_rule){.kind = UNWIND_MISSING};
    AUTO_FREE Dwarf_Frame *frame = NULL;
    if (dwarf_cfi_addrframe(cfi, address, &frame))
        return end;
    Dwarf_Addr row_end;
    bool signal_frame, outermost, ignored;
    int return_register = dwarf_frame_info(frame, NULL, &row_end, &signal_frame);
    if (row_end > address && row_end < end)
        end = row_end;

    Dwarf_Op *operations;
    size_t count;
    if (dwarf_frame_cfa(frame, &operations, &count))
        return end;
    struct unwind_value return_address = get_caller_register(abi, frame, return_register, &outermost);
    if (outermost) {
        rule->kind = UNWIND_ROOT;
        return end;
    }
    *rule = (struct unwind_rule){
        .kind = signal_frame ? UNWIND_SIGNAL : UNWIND_CALL,
        .cfa = convert_expression(abi, operations, count),
        .return_address = return_address,
        .frame_pointer = get_caller_register(abi, frame, abi->frame_pointer, &ignored),
    };
    if (abi->auxiliary_is_callee_saved || signal_frame)
        rule->auxiliary = get_caller_register(abi, frame, abi->auxiliary, &ignored);
    uint64_t amended_end = abi->amend_rule(operations, count, address, rule);
    return MIN(end, amended_end);
}
