"""The checks of the C kernels judge the code that runs, however it is written, and name the common mistakes."""

import pytest

from armnb import course, layers
from armnb.cells import CellKernel

RIGHT = "✓ Correct."
NEVER_RUNS, UNUSED, NO_TILE = "never runs", "does not depend on it", "computes only 1 of them"


@pytest.fixture
def verdict(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(stage, source):
        product = layers.FullyConnected(transpose_weights=True)
        kernel = CellKernel("Mine", "ReLu" if stage == "relu" else product, f"#include <arm_neon.h>\n{source}")
        if stage == "relu":
            course.check_neon_kernel(kernel)
        else:
            course.check_stage(stage, kernel)
        return capsys.readouterr().out

    return run


def relu(step, after=""):
    return f"""void kernel(const float *x, float *y, size_t count) {{
        const float32x4_t zero = vdupq_n_f32(0);
        size_t i = 0;
        for (; i + 4 <= count; i += 4) {{ {step} }}
        {after}
        for (; i < count; i++) y[i] = fmaxf(x[i], 0);
    }}"""


MAX = "vst1q_f32(y + i, vmaxq_f32(vld1q_f32(x + i), zero));"
RELUS = {
    "max": (relu(MAX), RIGHT),
    "select": (
        relu("float32x4_t v = vld1q_f32(x + i); vst1q_f32(y + i, vbslq_f32(vcltq_f32(v, zero), zero, v));"),
        RIGHT,
    ),
    "a branch that is never taken": (relu(f"if (count == 0) {MAX} else break;"), NEVER_RUNS),
    "overwritten": (relu(MAX, "i = 0;"), UNUSED),
    "only the first vector": (relu(f"if (i) break; {MAX}"), "small part"),
    "only a copy": (relu("vst1q_f32(y + i, vld1q_f32(x + i));", "i = 0;"), "four at a time"),
}


@pytest.mark.parametrize("form", RELUS)
def test_a_relu_counts_only_if_neon_computes_it(verdict, form):
    source, text = RELUS[form]
    assert text in verdict("relu", source)


HEAD = """void kernel(const float *x, const float *w, const float *bias, float *y,
    size_t rows, size_t depth, size_t columns)"""
TAIL = "for (; k < depth; k++) sum += row[k] * filter[k];"
A, B = "vld1q_f32(row + k)", "vld1q_f32(filter + k)"
FMA = f"sums = vfmaq_f32(sums, {A}, {B});"


def one_at_a_time(step, width=4, total="vaddvq_f32(sums)", tail=TAIL):
    return f"""{HEAD} {{
        for (size_t r = 0; r < rows; r++) for (size_t c = 0; c < columns; c++) {{
            const float *row = x + r * depth, *filter = w + c * depth;
            float32x4_t sums = vdupq_n_f32(0), more[4] = {{sums, sums, sums, sums}};
            float sum = bias[c];
            size_t k = 0;
            for (; k + {width} <= depth; k += {width}) {{ {step} }}
            sum += {total};
            {tail}
            y[r * columns + c] = sum;
        }}
    }}"""


def tiles(height, width, step="sums[i][j] = vfmaq_f32(sums[i][j], a, b);"):
    return f"""#define EACH for (size_t i = 0; i < {height}; i++) for (size_t j = 0; j < {width}; j++)
    #define INSIDE if (r + i < rows && c + j < columns)
    {HEAD} {{
        for (size_t r = 0; r < rows; r += {height}) for (size_t c = 0; c < columns; c += {width}) {{
            float32x4_t sums[{height}][{width}];
            EACH sums[i][j] = vdupq_n_f32(0);
            size_t k = 0;
            for (; k + 4 <= depth; k += 4) EACH INSIDE {{
                float32x4_t a = vld1q_f32(x + (r + i) * depth + k), b = vld1q_f32(w + (c + j) * depth + k);
                {step}
            }}
            EACH INSIDE {{
                float sum = bias[c + j] + vaddvq_f32(sums[i][j]);
                for (size_t t = k; t < depth; t++) sum += x[(r + i) * depth + t] * w[(c + j) * depth + t];
                y[(r + i) * columns + c + j] = sum;
            }}
        }}
    }}"""


UNROLLED = one_at_a_time(
    """for (int j = 0; j < 4; j++)
        more[j] = vfmaq_f32(more[j], vld1q_f32(row + k + 4 * j), vld1q_f32(filter + k + 4 * j));""",
    width=16,
    total="vaddvq_f32(more[0] + more[1] + more[2] + more[3])",
)
LANES = f"float32x4_t a = {A}, b = {B}; for (int j = 0; j < 4; j++) sum += a[j] * b[j];"
PRODUCTS = {
    "fma": ("NEON", one_at_a_time(FMA), RIGHT),
    "a macro": (
        "NEON",
        "#define TIMES vmulq_f32\n" + one_at_a_time(f"sums = vaddq_f32(sums, TIMES({A}, {B}));"),
        RIGHT,
    ),
    "operators": ("NEON", one_at_a_time(f"sums += {A} * {B};"), RIGHT),
    "a comment": ("NEON", one_at_a_time(f"break; /* {FMA} */"), NEVER_RUNS),
    "dead code": ("NEON", one_at_a_time(f"if (rows) break; {FMA}"), NEVER_RUNS),
    "a dropped result": ("NEON", one_at_a_time(FMA, total="0; k = 0"), UNUSED),
    "one vector": ("NEON", one_at_a_time(f"if (k) break; {FMA}"), "small part"),
    "lane by lane": ("NEON", one_at_a_time(LANES), "multiply whole vectors"),
    "no tail": ("NEON", one_at_a_time(FMA, tail=""), "tail of the depth"),
    "one lane": ("NEON", one_at_a_time(FMA, total="vgetq_lane_f32(sums, 0)"), "first lane"),
    "transposed weights": ("C", one_at_a_time("break;").replace("filter[k]", "w[k * columns + c]"), "w[c * depth + k]"),
    "no bias": ("C", one_at_a_time("break;").replace("= bias[c]", "= 0"), "bias is missing"),
    "1 by 4": ("blocking", tiles(1, 4), RIGHT),
    "6 by 4": ("blocking", tiles(6, 4), RIGHT),
    "2 by 2 with operators": ("blocking", tiles(2, 2, "sums[i][j] += a * b;"), RIGHT),
    "1 by 2": ("blocking", tiles(1, 2), "computes only 2 of them"),
    "an array of one sum": ("blocking", tiles(1, 1), NO_TILE),
    "unrolled along the depth": ("blocking", UNROLLED, NO_TILE),
    "dropped copies": ("blocking", one_at_a_time(f"vfmaq_f32(sums, {A}, {B});" * 3 + FMA), NO_TILE),
}


@pytest.mark.parametrize("form", PRODUCTS)
def test_a_float_product(verdict, form):
    stage, source, text = PRODUCTS[form]
    assert text in verdict(stage, source)


WIDENING = "sums = vpadalq_s16(sums, vmull_s8(a, b));"
ROUNDED = "lrintf(sum * multiplier)"


def int8(step=WIDENING, stored=f"fmin(fmax({ROUNDED} + y_zero_point, -128), 127)"):
    return f"""void kernel(const int8_t *x, const int8_t *w, const int32_t *bias, int8_t *y,
            size_t rows, size_t depth, size_t columns,
            float x_scale, int x_zero_point, float w_scale, float y_scale, int y_zero_point) {{
        const float multiplier = x_scale * w_scale / y_scale;
        for (size_t r = 0; r < rows; r++) for (size_t c = 0; c < columns; c++) {{
            const int8_t *row = x + r * depth, *filter = w + c * depth;
            int32_t sum = bias[c];
            for (size_t k = 0; k < depth; k++) sum -= x_zero_point * filter[k];
            int32x4_t sums = vdupq_n_s32(0);
            size_t k = 0;
            for (; k + 8 <= depth; k += 8) {{ int8x8_t a = vld1_s8(row + k), b = vld1_s8(filter + k); {step} }}
            sum += vaddvq_s32(sums);
            {TAIL}
            y[r * columns + c] = {stored};
        }}
    }}"""


BYTES = {
    "widening": (int8(), RIGHT),
    "in 16 bits": (int8("sums = vpadalq_s16(sums, vmulq_s16(vmovl_s8(a), vmovl_s8(b)));"), RIGHT),
    "dead code": (int8(f"if (rows) break; {WIDENING}"), NEVER_RUNS),
    "not rounded": (int8().replace("lrintf", "(int)"), "Round with lrintf"),
    "no zero point": (int8().replace("+ y_zero_point", ""), "zero point is missing"),
    "not clipped": (int8(stored=f"{ROUNDED} + y_zero_point"), "wrap around"),
}


@pytest.mark.parametrize("form", BYTES)
def test_an_int8_product(verdict, form):
    source, text = BYTES[form]
    assert text in verdict("int8", source)
